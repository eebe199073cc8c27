//go:build linux

package integration

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster/muster/internal/testing/kafkatest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const topicPartitions = 3

func eventRecords(first, count int64) (records []*kgo.Record) {
	for n := first; n < first+count; n++ {
		value := fmt.Appendf(nil, `{"clicked": %d, "event": "e%d", "user": "u%d", "site": "s%d", "price": %d.5}`, n%2, n, n%50, n%7, n%11)
		records = append(records, &kgo.Record{Partition: int32(n / 2 % topicPartitions), Value: value})
	}
	return records
}

// produceToTopic is produceEvents for a topic. Each transaction follows an aborted one with the same events.
func (r *rig) produceToTopic(topic *kafkatest.Topic, url string) *eventStream {
	s := &eventStream{rig: r, folder: url}
	client := topic.Producer(kgo.TransactionalID(topic.Name))
	write := func(records []*kgo.Record, end kgo.TransactionEndTry) error {
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		if err := client.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
			return err
		}
		return client.EndTransaction(context.Background(), end)
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() {
		const count = 60
		var err error
		for ; err == nil && ctx.Err() == nil; time.Sleep(4 * eventFileEvery) {
			if err = write(eventRecords(s.events, count), kgo.TryAbort); err == nil {
				err = write(append(eventRecords(s.events, count), &kgo.Record{Value: []byte("not JSON")}), kgo.TryCommit)
			}
			s.events, s.bad = s.events+count, s.bad+1
		}
		done <- err
	}()
	s.halt = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	r.t.Cleanup(func() { _ = s.halt() })
	return s
}

func TestAFollowedTopicCountsExactlyWhateverIsKilled(t *testing.T) {
	r := parallelRig(t)
	broker := kafkatest.Start(t)
	topic := broker.NewTopic(t, topicPartitions)
	stream := r.produceToTopic(topic, "kafka://"+broker.SASLOverTLS+"/"+topic.Name)
	r.write("ca.pem", testkit.ReadText(broker.CAFile))
	r.env = append(r.env, "MUSTER_KAFKA_PASSWORD="+kafkatest.Password)
	flags := append([]string{
		"--workers=2", "--ps=2", "--checkpoint-every=500ms", "--log-level=debug",
		"--set=kafka.ca_file=ca.pem", "--set=kafka.sasl=plain", "--set=kafka.user=" + kafkatest.User,
	}, countingModel...)

	inURL := strings.Replace(stream.folder, "//", "//"+kafkatest.User+":"+kafkatest.Password+"@", 1)
	refused := r.start("muster", "run", "--follow", "--label=clicked", "--out", r.out, "--train", inURL).wantExit(2)
	testkit.WantText(t, "the error", refused.stderr(), "takes no user, password")

	run := stream.follow(flags...)
	stream.killEachRole(true)
	testkit.NoError(t, stream.halt())
	r.awaitStatus(fmt.Sprintf("a version with %d events", stream.events), func(s job.Status) bool {
		f := s.Following
		return !run.running() || f != nil && f.LagRecords == 0 && f.Published != nil && f.Published.Examples >= stream.events &&
			s.Progress.BadRows >= stream.bad
	})
	run.interrupt()
	run.wantExit(128 + int(syscall.SIGINT))
	if got := r.wantState("stopped").Progress; got.ExamplesApplied != stream.events || got.BadRows != stream.bad {
		t.Fatalf("the status has %+v, want %d events and %d bad rows", got, stream.events, stream.bad)
	}
	stream.wantEachEventOnce()
	testkit.WantText(t, "the output", run.stdout()+run.stderr(), "partition 0, offset:", "not a JSON object")

	// Records are deleted while the job is stopped. It fails by name, and goes on when it is told to.
	topic.Produce(eventRecords(0, 2)...)
	topic.DeleteBefore(0, -1)
	topic.Produce(eventRecords(stream.events, 2)...)
	stream.follow(flags...).wantExit(1)
	r.wantFailure("records_lost", "partition 0 of "+topic.Name, "kafka.lost_records=skip")
	run = stream.follow(append(flags, "--set=kafka.lost_records=skip")...)
	status := r.awaitStatus("the events after the loss", func(s job.Status) bool {
		return !run.running() || s.State == "running" && s.Progress.ExamplesApplied > stream.events
	})
	if status.Progress.ExamplesApplied != stream.events+2 || len(status.Following.Problems) != 1 {
		t.Errorf("after the loss the status has %+v and %+v, want %d events", status.Progress, status.Following, stream.events+2)
	}
	run.interrupt()
	run.wantExit(128 + int(syscall.SIGINT))

	// This covers the job's folder, and all that was printed.
	testkit.NoError(t, filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if text := testkit.ReadText(path); strings.Contains(text, kafkatest.Password) || strings.Contains(text, `"event": "e1"`) {
			t.Errorf("%s holds the password or a record", path)
		}
		return nil
	}))
}
