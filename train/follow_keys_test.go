package train_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	declare "github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train"
)

func isForStreams(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	return key == "data.follow" || key == "model.expire_after" || slices.Contains([]string{"follow", "kafka", "publish"}, section)
}

// stating returns a job's settings in which a key has some other value than its default.
func stating(t *testing.T, key, source string, follows bool) train.Config {
	t.Helper()
	c := train.Defaults()
	c.Data.Train, c.Data.Follow = []string{source}, follows
	declared, found := declare.Of(&c).Find(key)
	if !found {
		t.Fatalf("there is no key %s", key)
	}
	switch v := declared.Value(); {
	case v.CanInt():
		v.SetInt(v.Int() + 1)
	case v.CanFloat():
		v.SetFloat(v.Float() + 0.125)
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.String:
		v.SetString("other")
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	default:
		v.Set(reflect.New(v.Type().Elem()))
	}
	return c
}

func TestKeysThatAStreamLeavesIdleAreRefusedByName(t *testing.T) {
	t.Parallel()
	const folder, topic = "logs", "kafka://localhost:9092/events"
	want := func(idle bool, key, source string, follows bool) {
		t.Helper()
		isIt := func(u train.UnusedSetting) bool { return u.Key == key }
		if unused := stating(t, key, source, follows).Unused(); slices.ContainsFunc(unused, isIt) != idle {
			t.Errorf("with %s stated, %s as the source and data.follow %v, the idle keys are %v", key, source, follows, unused)
		}
	}
	for _, declared := range declare.Of(new(train.Config)) {
		if key := declared.Key; isForStreams(key) && key != "data.follow" {
			want(true, key, folder, false)
			want(strings.HasPrefix(key, "kafka."), key, folder, true)
		}
	}
	for _, key := range strings.Fields(`train.epochs train.max_epochs train.patience train.hold_out train.schedule data.test data.validation
		data.max_bad_rows data.shuffle_bytes data.check model.keep_values`) {
		want(true, key, folder, true)
	}
	for _, key := range []string{"follow.recent_rows", "data.group", "data.time", "train.batch_size"} {
		want(false, key, topic, true)
	}

	for text, change := range map[string]func(*train.Config){
		"needs --follow":         func(c *train.Config) { c.Data.Train, c.Data.Follow = []string{topic}, false },
		"one Kafka topic":        func(c *train.Config) { c.Data.Train = []string{folder, topic} },
		"standard input":         func(c *train.Config) { c.Data.Train = []string{"-"} },
		"only in async mode":     func(c *train.Config) { c.Data.Task, c.Train.Mode = "retrieval", "sync" },
		"follow.max_bad_share: ": func(c *train.Config) { c.Follow.MaxBadShare = 2 },
	} {
		c := train.Defaults()
		c.Data.Train, c.Data.Follow = []string{folder}, true
		change(&c)
		wantFailure(t, c.Validate(), fault.BadConfig, text)
	}
	s := newSearch(t, 200, setting("linear", 0.05))
	s.Job.Config.Data.Follow = true
	wantFailure(t, s.try(t.Context()), fault.BadConfig, "data.follow: a sweep")
}
