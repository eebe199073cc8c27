//go:build linux

package kafka

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/kafkatest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/internal/wait"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
)

func TestMain(m *testing.M) {
	defer kafkatest.Stop()
	m.Run()
}

// longest bounds each wait of a test.
const longest = 2 * time.Minute

// numbered says that an event's number is its weight, so that an encoded row tells which event it is.
var numbered = dataset.Options{Label: "click", Weight: "number"}

func eventText(number int) string {
	return fmt.Sprintf(`{"number": %d, "user": "u%d", "click": %d}`, number, number%7, number%2)
}

// events returns those with the numbers from first up to end.
func events(partition int32, first, end int) (records []*kgo.Record) {
	for number := first; number < end; number++ {
		records = append(records, &kgo.Record{Partition: partition, Key: fmt.Append(nil, number), Value: []byte(eventText(number))})
	}
	return records
}

// timed gives records timestamps a step apart.
func timed(records []*kgo.Record, first time.Time, step time.Duration) []*kgo.Record {
	for i, r := range records {
		r.Timestamp = first.Add(time.Duration(i) * step)
	}
	return records
}

// between lists the numbers within some pairs of a first and an end.
func between(bounds ...int) (numbers []int) {
	for pair := range slices.Chunk(bounds, 2) {
		for number := pair[0]; number < pair[1]; number++ {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func learn(t *testing.T, text string, options dataset.Options) (path string, enc *feature.Encoding) {
	t.Helper()
	path = t.TempDir() + "/events"
	testkit.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	_, enc, err := dataset.Scan(t.Context(), []string{path}, options)
	testkit.NoError(t, err)
	return path, enc
}

// trainer uses a source and a reader as a job does.
type trainer struct {
	t      *testing.T
	ctx    context.Context
	config Config
	folder string
	enc    *feature.Encoding
	source follow.Source
	reader follow.Reader

	mu    sync.Mutex
	notes []string
}

func newTrainer(t *testing.T, url string, options Options) *trainer {
	t.Helper()
	var text strings.Builder
	for number := range 100 {
		text.WriteString(eventText(number) + "\n")
	}
	ctx, cancel := context.WithTimeout(t.Context(), longest)
	t.Cleanup(cancel)
	f := &trainer{t: t, ctx: ctx, config: Config{URL: url, Options: options, Data: numbered}, folder: t.TempDir()}
	_, f.enc = learn(t, text.String(), numbered)
	f.open()
	t.Cleanup(f.close)
	return f
}

func (f *trainer) open() {
	f.t.Helper()
	var err error
	f.source, err = Open(f.ctx, f.config, f.folder, func(line string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.notes = append(f.notes, line)
	})
	testkit.NoError(f.t, err)
	f.reader, err = NewReader(f.config, f.enc)
	testkit.NoError(f.t, err)
}

func (f *trainer) close() {
	testkit.NoError(f.t, f.source.Close())
	testkit.NoError(f.t, f.reader.Close())
}

// restart goes on with a new source and reader, from a snapshot.
func (f *trainer) restart() {
	f.t.Helper()
	snapshot := testkit.Must(f.source.Snapshot())
	f.close()
	f.open()
	testkit.NoError(f.t, f.source.Restore(snapshot))
}

func (f *trainer) skipLost() {
	f.config.Options.LostRecords = "skip"
	f.restart()
}

func (f *trainer) noted() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.notes, "\n")
}

func (f *trainer) status(unfinished, uncovered []follow.Range) (status job.Following) {
	f.source.Describe(&status, unfinished, uncovered)
	return status
}

// next stores one arrival.
func (f *trainer) next() ([]follow.Range, error) {
	arrival, err := f.source.Next(f.ctx, f.enc)
	if err != nil {
		return nil, err
	}
	return arrival.Ranges, f.source.Apply(arrival.Change)
}

// cutTo stores arrivals until the partitions' cursors are at some offsets.
func (f *trainer) cutTo(offsets ...int64) (ranges []follow.Range) {
	f.t.Helper()
	reached := func(o job.Offsets, offset int64) bool { return o.Trained == offset }
	for !slices.EqualFunc(f.status(nil, nil).Offsets, offsets, reached) {
		more, err := f.next()
		if err != nil {
			f.t.Fatalf("on the way to %v, at %+v: %v", offsets, f.status(nil, nil).Offsets, err)
		}
		ranges = append(ranges, more...)
	}
	return ranges
}

// failure stores arrivals until there is an error.
func (f *trainer) failure() error {
	for {
		if _, err := f.next(); err != nil {
			return err
		}
	}
}

func (f *trainer) read(r follow.Range) follow.Rows {
	f.t.Helper()
	rows, err := f.reader.Read(f.ctx, r)
	testkit.NoError(f.t, err)
	count := rows.Good.Len()
	if len(rows.Places) != count || !slices.IsSorted(rows.Places) || count > 0 && int64(rows.Places[count-1]) >= r.Rows {
		f.t.Fatalf("%d rows of at most %d have the places %v", count, r.Rows, rows.Places)
	}
	return rows
}

func numbersOf(rows follow.Rows) (numbers []int) {
	for _, weight := range rows.Good.Weights {
		numbers = append(numbers, int(weight))
	}
	return numbers
}

// wantEvents checks that some ranges hold each of some events once, and nothing else.
func (f *trainer) wantEvents(ranges []follow.Range, want []int) {
	f.t.Helper()
	var got []int
	for _, r := range ranges {
		rows := f.read(r)
		if rows.Bad > 0 {
			f.t.Fatalf("there are bad rows: %v", rows.FirstBad)
		}
		got = append(got, numbersOf(rows)...)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		f.t.Fatalf("got %d events, want %d:\n%.300s\n%.300s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (f *trainer) await(what string, done func() bool) {
	f.t.Helper()
	for !done() {
		if wait.For(f.ctx, 50*time.Millisecond) != nil {
			f.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func wantFailure(t *testing.T, err error, reason string, parts ...string) {
	t.Helper()
	if !fault.HasReason(err, reason) {
		t.Fatalf("got %v, want a failure with the reason %s", err, reason)
	}
	testkit.WantText(t, "the error", err.Error(), parts...)
}

// inBackground starts a call, and returns the function that waits for it.
func inBackground[T any](call func() (T, error)) (wait func() (T, error)) {
	once := sync.OnceValues(call)
	go func() { _, _ = once() }()
	return once
}
