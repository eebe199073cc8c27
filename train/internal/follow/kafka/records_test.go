//go:build linux

package kafka

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/internal/testing/kafkatest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

func field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

// example returns a tf.Example. Some of them have 125 bytes, and so begin with a line end and a brace.
func example(number int) []byte {
	integer := func(name string, value int) []byte {
		return field(1, field(1, []byte(name)), field(2, field(3, field(1, protowire.AppendVarint(nil, uint64(value))))))
	}
	texts := func(name string, values ...string) []byte {
		var items []byte
		for _, value := range values {
			items = append(items, field(1, []byte(value))...)
		}
		return field(1, field(1, []byte(name)), field(2, field(1, items)))
	}
	tags := []string{"new york", "b", "c"}[:1+number%3]
	user := strings.Repeat("u", 1+number%70)
	return field(1, integer("number", number), integer("click", number%2), texts("user", user), texts("tags", tags...))
}

// nested returns JSON with an object, a list and a key that is often absent.
func nested(number int) []byte {
	event := map[string]any{
		"number": number, "click": number%2 == 0, "user": map[string]any{"id": fmt.Sprint("u", number%9), "age": 20.5 + float64(number%40)},
		"tags": []string{"new york", "b", "c"}[:number%4],
	}
	if number%5 == 0 {
		event["coupon"] = fmt.Sprint("c", number%3)
	}
	return testkit.Must(json.Marshal(event))
}

func TestEventsGiveTheRowsThatAFileOfThemGives(t *testing.T) {
	t.Parallel()
	const count = 300
	for format, write := range map[source.Format]func(int) []byte{source.JSONL: nested, source.TFRecord: example} {
		topic := kafkatest.Start(t).NewTopic(t, 1)
		var (
			file    []byte
			records []*kgo.Record
		)
		for number := range count {
			value := write(number)
			file = testkit.Must(source.AppendMessage(file, value, format))
			if format == source.JSONL && number%2 == 0 {
				var pretty bytes.Buffer
				testkit.NoError(t, json.Indent(&pretty, value, "", "\t"))
				value = []byte("\n" + pretty.String() + "\r\n")
			}
			records = append(records, &kgo.Record{Value: value})
		}
		if format == source.TFRecord && !slices.ContainsFunc(records, func(r *kgo.Record) bool { return r.Value[1] == '{' }) {
			t.Fatal("no tf.Example looks like JSON")
		}
		path, enc := learn(t, string(file), numbered)
		stream := testkit.Must(dataset.OpenStream(t.Context(), []string{path}, numbered, enc, dataset.StreamOptions{Labels: true}))
		defer stream.Close()
		want := testkit.Must(stream.Next(t.Context(), count)).Rows

		f := newTrainer(t, topic.URL, Options{})
		f.enc = enc
		f.restart()
		// The sample grows with the topic, and leads to the same encoding.
		topic.Produce(records[:100]...)
		testkit.Must(f.source.Sample(f.ctx))
		topic.Produce(records[100:]...)
		var sample string
		f.await("the whole sample", func() bool {
			listed := testkit.Must(f.source.Sample(f.ctx))
			description, learned, err := new(dataset.Scanner).Learn(f.ctx, listed, numbered)
			testkit.NoError(t, err)
			sample = listed[0].Path
			return description.Rows == count && learned.SameRules(enc)
		})
		got := f.read(f.cutTo(count)[0]).Good
		if _, err := os.Stat(sample); err == nil || !jobdir.Written(strings.TrimPrefix(sample, f.folder+"/")) {
			t.Errorf("the sample %s is still there, or is not known to be the job's", sample)
		}
		if !reflect.DeepEqual(copyOf(got, 0, count), copyOf(want, 0, count)) {
			t.Errorf("%s: the rows differ from the file's", format)
		}
		// A row is the same in a range of its own, where no other record shows the keys that it lacks.
		for i, r := range records {
			alone, causes := dataset.EncodeMessages(numbered, enc, [][]byte{r.Value})
			if causes[0] != "" || !reflect.DeepEqual(copyOf(alone, 0, 1), copyOf(want, i, i+1)) {
				t.Fatalf("%s: by itself, event %d gives another row: %s", format, i, causes[0])
			}
		}
	}
}

func copyOf(rows *feature.Rows, first, end int) (copied feature.Rows) {
	copied.TakeRange(rows, first, end)
	return copied
}

const registryAvro = "\x00\x00\x00\x00\x07\x04u1\x02"

func TestABadRecordIsABadRowNamedByItsOffset(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 2)
	f := newTrainer(t, topic.URL, Options{})
	var wide strings.Builder
	for i := range source.MaxColumns {
		fmt.Fprintf(&wide, `"k%d": 1,`, i)
	}
	offset := int64(0)
	for _, c := range []struct{ value, cause string }{
		{"", "the record is empty"},
		{registryAvro, "schema registry"},
		{"Obj\x01\x04\x14avro.codec", "Avro"},
		{"\x04u1\x02\xff", "perhaps Avro"},
		{"7,u1,1", "not a JSON object"},
		{"[" + eventText(7) + "]", "JSON array"},
		{`{"number": 7, "user": `, "the record ends within"},
		{eventText(7) + "\n" + eventText(8), "text follows the record's"},
		{"{\"number\": 7, \"user\": \"\xff\", \"click\": 1}", "UTF-8"},
		{`{"number": 7, "user": "u1"}`, "label"},
		{"{" + wide.String() + eventText(7)[1:], "limit"},
	} {
		good := `{"number": 2, "click": 1, "new": {"key": [1]}}`
		var records []*kgo.Record
		for _, value := range []string{eventText(1), c.value, good} {
			records = append(records, &kgo.Record{Partition: 1, Value: []byte(value)})
		}
		topic.Produce(records...)
		var numbers []int
		var bad []dataset.RowError
		for _, r := range f.cutTo(0, offset+3) {
			rows := f.read(r)
			numbers, bad = append(numbers, numbersOf(rows)...), append(bad, rows.FirstBad...)
		}
		if !slices.Equal(numbers, []int{1, 2}) || len(bad) != 1 {
			t.Fatalf("around %.40q got the events %v and the bad rows %v", c.value, numbers, bad)
		}
		testkit.WantText(t, "the bad row", bad[0].Error(), fmt.Sprintf("%s, partition 1, offset:%d: ", topic.Name, offset+1), c.cause)
		offset += 3
	}
	stated := dataset.Options{Format: "tfrecord"}
	if _, causes := dataset.EncodeMessages(stated, f.enc, [][]byte{[]byte(eventText(1))}); !strings.Contains(causes[0], "data.format") {
		t.Errorf("JSON where data.format says otherwise gave %q", causes[0])
	}
}

func TestATopicOfAvroIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 1)
	f := newTrainer(t, topic.URL, Options{})
	sampled := inBackground(func() ([]dataset.Listed, error) { return f.source.Sample(f.ctx) })
	records := events(0, 0, hopelessRows)
	for _, r := range records {
		r.Value = []byte(registryAvro)
	}
	topic.Produce(records[0])
	f.await("the status", func() bool { return strings.Contains(f.status(nil, nil).SourceError, "Avro") })
	topic.Produce(records[1:]...)
	_, err := sampled()
	wantFailure(t, err, fault.BadData, "partition 0, offset:0", "Avro")
}
