package kafka

import (
	"reflect"
	"testing"
)

// A job's folder cannot be stored together with a broker, so the texts below stand for what a release wrote. Never change them.
const (
	storedCursor = `{"version":1,"topic":"events","topic_id":"ab","places":{"3":{"next":16,"witness":15,"sum":7}},"problems":["lost"]}`
	storedRange  = `{"version":1,"topic_id":"ab",` +
		`"spans":[{"partition":3,"from":10,"runs":[2,1,3],"bytes":90,"sum":8,"oldest":1,"newest":2}]}`
)

func TestACursorOfVersion1Opens(t *testing.T) {
	got, err := decode[cursor]([]byte(storedCursor))
	places := map[int32]position{3: {Next: 16, Witness: 15, Sum: 7}}
	want := cursor{Version: 1, Topic: "events", TopicID: "ab", Places: places, Problems: []string{"lost"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the cursor is %+v, with the error %v", got, err)
	}
}

func TestARangeOfVersion1Opens(t *testing.T) {
	got, err := decode[where]([]byte(storedRange))
	rows := span{Partition: 3, From: 10, Runs: []int64{2, 1, 3}, Bytes: 90, Sum: 8, Oldest: 1, Newest: 2}
	if err != nil || !reflect.DeepEqual(got, where{Version: 1, TopicID: "ab", Spans: []span{rows}}) {
		t.Errorf("the range is %+v, with the error %v", got, err)
	}
}
