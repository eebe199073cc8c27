//go:build linux

package kafka

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/kafkatest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/follow"
)

func TestOnlyCommittedRecordsWithValuesCount(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 2)
	f := newTrainer(t, topic.URL, Options{})
	topic.Produce(events(0, 0, 10)...)
	abort := topic.Begin(events(0, 100, 110)...)
	topic.Produce(append(events(0, 10, 20), &kgo.Record{Key: []byte("tombstone")})...)
	commit := topic.Begin(events(0, 20, 30)...)
	topic.Produce(events(1, 30, 40)...)
	// All of partition 0 from offset 10 on lies behind an open transaction, which does not hold the other partition up.
	f.wantEvents(f.cutTo(10, 10), between(0, 10, 30, 40))
	if status := f.status(nil, nil); status.LagRecords != 0 || status.LagSeconds != 0 {
		t.Errorf("with nothing to read the status is %+v", status)
	}
	abort(false)
	f.wantEvents(f.cutTo(31, 10), between(10, 20))
	commit(true)
	f.wantEvents(f.cutTo(43, 10), between(20, 30))
	// The cursor passes an aborted transaction that ends the log, with no range.
	topic.Begin(events(1, 200, 210)...)(false)
	if ranges := f.cutTo(43, 21); len(ranges) > 0 {
		t.Errorf("an aborted transaction gave %+v", ranges)
	}

	// A job that comes later finds all the holes within one range.
	late := newTrainer(t, topic.URL, Options{})
	ranges := late.cutTo(43, 21)
	late.wantEvents(ranges, between(0, 40))
	if len(ranges) != 1 || ranges[0].Rows != 40 {
		t.Errorf("got the ranges %+v", ranges)
	}
}

func TestABacklogGoesOldestFirstAndPartitionsMayBeAdded(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 3)
	// Each partition spans the same ten hours, with its own rate and compression.
	counts, first := []int{36_000, 9000, 360}, time.Now().Add(-24*time.Hour)
	codecs := []kgo.CompressionCodec{kgo.ZstdCompression(), kgo.Lz4Compression(), kgo.GzipCompression()}
	var times []time.Time
	for p, count := range counts {
		records := timed(events(int32(p), len(times), len(times)+count), first, 10*time.Hour/time.Duration(count))
		for _, r := range records {
			times = append(times, r.Timestamp)
		}
		producer := topic.Producer(kgo.ProducerBatchCompression(codecs[p]), kgo.ProducerBatchMaxBytes(64<<10))
		testkit.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	f := newTrainer(t, topic.URL, Options{})
	ranges := testkit.Must(f.next())
	status := f.status(ranges, ranges)
	if status.LagRecords != int64(len(times)) || status.LagSeconds < 24*3600-1 || status.Offsets[0] != (job.Offsets{End: 36_000}) ||
		status.DeletableBefore.UnixMilli() != first.UnixMilli() {
		t.Errorf("before any training the status is %+v", status)
	}
	if o := f.status(nil, ranges).Offsets[1]; o.Covered != 0 || o.Trained == 0 {
		t.Errorf("after one range partition 1 is at %+v", o)
	}
	// An arrival that was not stored is offered again, and a new coordinator goes on after those that were.
	testkit.Must(f.source.Next(f.ctx, f.enc))
	ranges = append(ranges, testkit.Must(f.next())...)
	f.restart()
	ranges = append(ranges, f.cutTo(36_000, 9000, 360)...)
	f.wantEvents(ranges, between(0, len(times)))
	var newest time.Time
	for _, r := range ranges {
		if r.Rows > follow.RangeRows {
			t.Fatalf("a range has %d rows", r.Rows)
		}
		for _, number := range numbersOf(f.read(r)) {
			if late := newest.Sub(times[number]); late > 10*time.Minute {
				t.Fatalf("event %d comes after one that is %v younger", number, late)
			}
			newest = slices.MaxFunc([]time.Time{newest, times[number]}, time.Time.Compare)
		}
	}

	topic.Grow(5)
	topic.Produce(events(4, 0, 5)...)
	f.wantEvents(f.cutTo(36_000, 9000, 360, 0, 5), between(0, 5))
}

func TestLargeRecordsMakeShortRanges(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 1)
	// They pack so well that one fetch brings more than is decompressed at once.
	records := events(0, 0, 60)
	for _, r := range records {
		r.Value = append(r.Value, strings.Repeat(" ", 500<<10)...)
	}
	testkit.NoError(t, topic.Producer(kgo.ProducerBatchCompression(kgo.ZstdCompression())).ProduceSync(t.Context(), records...).FirstErr())
	f := newTrainer(t, topic.URL, Options{})
	ranges := f.cutTo(60)
	f.wantEvents(ranges, between(0, 60))
	if len(ranges) < 4 {
		t.Errorf("30 MB are in %d ranges", len(ranges))
	}
}

func TestCompactionLeavesTheOtherRowsInTheirPlaces(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 1)
	old := time.Now().Add(-time.Hour)
	topic.Produce(timed(events(0, 0, 100), old, 0)...)
	f := newTrainer(t, topic.URL, Options{})
	stored := f.cutTo(100)
	// The keys of the first, some middle and the last events are written again.
	again := timed(events(0, 100, 130), old, 0)
	for i, number := range between(0, 10, 40, 50, 90, 100) {
		again[i].Key = fmt.Append(nil, number)
	}
	topic.Produce(again...)
	topic.Configure(map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "60000"})
	end := 130
	f.await("compaction", func() bool {
		// A later timestamp closes the segment, which can then be compacted.
		topic.Produce(events(0, end, end+1)...)
		end++
		return f.read(stored[0]).Good.Len() < 100
	})
	f.wantEvents(stored, between(10, 40, 50, 90))
	rows := f.read(stored[0])
	for i, number := range numbersOf(rows) {
		if int(rows.Places[i]) != number || rows.Lost != 0 {
			t.Fatalf("event %d has moved to place %d, and %d are lost", number, rows.Places[i], rows.Lost)
		}
	}
	// The cursor's last row is among those that are gone.
	f.restart()
	f.wantEvents(f.cutTo(int64(end)), between(100, end))
	late := newTrainer(t, topic.URL, Options{})
	late.wantEvents(late.cutTo(int64(end)), between(10, 40, 50, 90, 100, end))
}

func TestRetentionFailsTheJobByNameUnlessItMaySkip(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 2)
	old := time.Now().Add(-24 * time.Hour)
	topic.Produce(append(timed(events(0, 0, 10), old, 0), events(1, 10, 20)...)...)
	f := newTrainer(t, topic.URL, Options{})
	stored := f.cutTo(10, 10)
	// Records that the cursor has passed are not the source's concern.
	topic.DeleteBefore(1, 4)
	_, err := f.reader.Read(f.ctx, stored[0])
	wantFailure(t, err, reasonLost, "needs offset 0 of partition 1", "now starts at 4", "kafka.lost_records=skip")
	f.restart()
	topic.Produce(events(1, 20, 21)...)
	f.wantEvents(f.cutTo(10, 11), between(20, 21))

	topic.Produce(timed(events(0, 30, 35), old, 0)...)
	topic.Expire(0, 15)
	wantFailure(t, f.failure(), reasonLost, "retention has overtaken the job", "needs offset 10 of partition 0", "now starts at 15")
	topic.Produce(events(0, 40, 45)...)
	f.skipLost()
	f.wantEvents(f.cutTo(20, 11), between(40, 45))
	f.wantEvents(stored, between(14, 20))
	if lost := f.read(stored[0]).Lost; lost != 14 {
		t.Errorf("%d rows of the range are reported lost, want 14", lost)
	}
	testkit.WantText(t, "the notes", f.noted(), "now starts at 15")
	f.restart()
	testkit.WantText(t, "the status", fmt.Sprint(f.status(nil, nil).Problems), "now starts at 15")

	// A new job has lost nothing.
	late := newTrainer(t, topic.URL, Options{})
	late.wantEvents(late.cutTo(20, 11), between(14, 21, 40, 45))
}

func TestATopicThatIsMadeAgainIsAnother(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 2)
	topic.Produce(events(0, 0, 10)...)
	f := newTrainer(t, topic.URL, Options{})
	stored := f.cutTo(10, 0)
	f.wantEvents(stored, between(0, 10))
	topic.Remake(1)
	topic.Produce(events(0, 100, 120)...)
	wantFailure(t, f.failure(), reasonLost, "deleted and made again")
	_, err := f.reader.Read(f.ctx, stored[0])
	wantFailure(t, err, reasonLost, "deleted and made again")
	f.skipLost()
	f.wantEvents(append(f.cutTo(20), stored...), between(100, 120))

	other := newTrainer(t, topic.URL+"-other", Options{})
	wantFailure(t, other.source.Restore(testkit.Must(f.source.Snapshot())), fault.Incompatible, topic.Name)
	wantFailure(t, other.source.Restore([]byte(`{"version": 2}`)), fault.UnknownVersion)
}

func TestANewJobStartsWhereItIsTold(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(t, 2)
	first := time.Now().Add(-time.Hour).Truncate(time.Second)
	topic.Produce(append(timed(events(0, 0, 10), first, time.Minute), timed(events(1, 10, 12), first, 0)...)...)
	timely := newTrainer(t, topic.URL, Options{Start: first.Add(6 * time.Minute).Format(time.RFC3339)})
	timely.wantEvents(timely.cutTo(10, 2), between(6, 10))

	f := newTrainer(t, topic.URL, Options{Start: latest})
	sampled := inBackground(func() (string, error) {
		listed, err := f.source.Sample(f.ctx)
		if err != nil {
			return "", err
		}
		return testkit.ReadText(listed[0].Path), nil
	})
	f.await("the start", func() bool { return testkit.ReadText(f.folder+"/"+startFile) != "" })
	topic.Produce(events(1, 20, 21)...)
	if text := testkit.Must(sampled()); text != eventText(20)+"\n" {
		t.Errorf("the sample is %q", text)
	}
	// A coordinator that dies before its first range does not move the start.
	f.restart()
	f.wantEvents(f.cutTo(10, 3), between(20, 21))
	topic.Produce(events(1, 21, 22)...)
	f.cutTo(10, 4)
	if left, _ := os.ReadDir(f.folder + "/kafka"); len(left) > 0 {
		t.Errorf("the job's folder still has %v", left)
	}
}

// This test does not run in parallel, as it kills the broker.
func TestABrokersCrashIsOutlastedAndWhatItLostIsNamed(t *testing.T) {
	broker := kafkatest.Start(t)
	defer broker.Revive(t)
	whole, short, refilled := broker.NewTopic(t, 1), broker.NewTopic(t, 1), broker.NewTopic(t, 1)
	whole.Produce(events(0, 0, 10)...)
	f := newTrainer(t, whole.URL, Options{})
	stored := f.cutTo(10)
	f.wantEvents(stored, between(0, 10))

	// The crash costs the other two topics their last ten records.
	type damage struct {
		*trainer
		topic  *kafkatest.Topic
		size   int64
		stored []follow.Range
	}
	damaged := []*damage{{topic: short}, {topic: refilled}}
	stamp := time.Now()
	for _, d := range damaged {
		d.trainer = newTrainer(t, d.topic.URL, Options{})
		d.topic.Produce(events(0, 0, 10)...)
		d.cutTo(10)
		d.size = testkit.Must(os.Stat(broker.FirstSegment(d.topic.Name, 0))).Size()
		d.topic.Produce(timed(events(0, 10, 20), stamp, 0)...)
		d.stored = d.cutTo(20)
	}
	broker.Kill()
	for _, d := range damaged {
		testkit.NoError(t, os.Truncate(broker.FirstSegment(d.topic.Name, 0), d.size))
	}

	// The status shows the outage even while the source is asked for nothing. A coordinator that starts now waits too.
	f.await("the outage in the status", func() bool { return strings.Contains(f.status(nil, nil).SourceError, "connection refused") })
	testkit.WantText(t, "the notes", f.noted(), whole.Name+" cannot be read")
	arrived := inBackground(f.next)
	read := inBackground(func() (follow.Rows, error) { return f.reader.Read(f.ctx, stored[0]) })
	fresh := newTrainer(t, whole.URL, Options{})
	begun := inBackground(fresh.next)
	broker.Revive(t)
	whole.Produce(events(0, 10, 20)...)
	if got := numbersOf(testkit.Must(read())); !slices.Equal(got, between(0, 10)) {
		t.Errorf("through the outage the reader got %v", got)
	}
	f.wantEvents(append(testkit.Must(arrived()), f.cutTo(20)...), between(10, 20))
	fresh.wantEvents(append(testkit.Must(begun()), fresh.cutTo(20)...), between(0, 20))
	f.await("the end of the outage", func() bool { return f.status(nil, nil).SourceError == "" })

	refilled.Produce(timed(events(0, 100, 115), stamp, 0)...)
	for i, cause := range []string{"now ends at 10", "truncated and written again"} {
		d := damaged[i]
		wantFailure(t, d.failure(), reasonLost, cause)
		_, err := d.reader.Read(d.ctx, d.stored[0])
		wantFailure(t, err, reasonLost, cause)
		d.skipLost()
	}
	damaged[0].cutTo(10)
	short.Produce(events(0, 100, 105)...)
	damaged[0].wantEvents(append(damaged[0].cutTo(15), damaged[0].stored...), between(100, 105))
	damaged[1].wantEvents(append(damaged[1].cutTo(25), damaged[1].stored...), between(110, 115))
}
