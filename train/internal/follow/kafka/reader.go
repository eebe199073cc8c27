package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/worker"
)

// namedBadRows is how many of a range's bad rows are named.
const namedBadRows = 5

// reader fetches ranges.
type reader struct {
	config Config
	enc    *feature.Encoding
	topic  *topic
	// at is nil after a failure.
	at atomic.Pointer[placement]
}

// NewReader returns a reader of the source's ranges.
func NewReader(config Config, enc *feature.Encoding) (follow.Reader, error) {
	t, err := connect(config)
	if err != nil {
		return nil, err
	}
	return &reader{config: config, enc: enc, topic: t}, nil
}

func (r *reader) Close() error {
	r.topic.close()
	return nil
}

func (r *reader) Read(ctx context.Context, stored follow.Range) (follow.Rows, error) {
	events, lost, err := r.events(ctx, stored)
	if err != nil {
		return follow.Rows{}, err
	}
	values := make([][]byte, len(events))
	for i, e := range events {
		values[i] = e.value
	}
	good, causes := dataset.EncodeMessages(r.config.Data, r.enc, values)
	rows := follow.Rows{Good: good, Places: make([]int32, 0, good.Len()), Lost: lost}
	for i, cause := range causes {
		if cause == "" {
			rows.Places = append(rows.Places, events[i].place)
			continue
		}
		rows.Bad++
		if len(rows.FirstBad) < namedBadRows {
			rows.FirstBad = append(rows.FirstBad, r.badRow(events[i], cause))
		}
	}
	return rows, nil
}

func (r *reader) badRow(e event, cause string) dataset.RowError {
	return dataset.RowError{Path: fmt.Sprintf("topic %s, partition %d, offset", r.topic.name, e.partition), Line: e.offset, Cause: cause}
}

// event is a row of a range.
type event struct {
	partition int32
	offset    int64
	// value is nil if the log no longer has it.
	value []byte
	// progress is how far into its span the row lies, from 0 to 1.
	progress float64
	place    int32
}

// spanReading is a span and what has been fetched of it.
type spanReading struct {
	span
	events []event
	// The events before number done are settled. Of those, found are in the log, and lost have left it other than by compaction.
	done, found, lost int
	sum               uint32
}

func newSpanReading(s span) *spanReading {
	offsets := s.offsets()
	reading := &spanReading{span: s, events: make([]event, len(offsets))}
	for i, offset := range offsets {
		reading.events[i] = event{partition: s.Partition, offset: offset, progress: (float64(i) + 0.5) / float64(len(offsets))}
	}
	return reading
}

func (s *spanReading) finished() bool { return s.done == len(s.events) }

// settleBefore passes over the events before an offset, and counts them.
func (s *spanReading) settleBefore(offset int64) (count int) {
	for ; !s.finished() && s.events[s.done].offset < offset; s.done++ {
		count++
	}
	return count
}

// add takes what a fetch brought, and reports whether those can be the records that the span was cut from.
func (s *spanReading) add(got fetched) bool {
	for _, record := range got.rows {
		s.settleBefore(record.Offset)
		if s.finished() {
			break
		}
		stamp := record.Timestamp.UnixMilli()
		if record.Offset != s.events[s.done].offset || stamp < s.Oldest || stamp > s.Newest {
			return false
		}
		// A copy lets go of the rest of the fetch.
		s.events[s.done].value = bytes.Clone(record.Value)
		s.sum += checksum(record)
		s.found++
		s.done++
	}
	s.settleBefore(got.next)
	return s.found < len(s.events) || s.sum == s.Sum
}

// events returns the rows of a range that the log still has, and counts those that were lost.
// The partitions' rows are dealt evenly among each other, so that each batch has some of all.
func (r *reader) events(ctx context.Context, stored follow.Range) (events []event, lost int64, err error) {
	w, err := decode[where](stored.Where)
	if err != nil {
		return nil, 0, err
	}
	spans := map[int32]*spanReading{}
	for _, s := range w.Spans {
		spans[s.Partition] = newSpanReading(s)
	}
	var warning sync.Once
	failing := func(why string) {
		warning.Do(func() { worker.Logger(ctx).Warn("waiting for Kafka", zap.String("cause", why)) })
	}
	doubtful := false
	err = r.topic.outlast(ctx, false, failing, func() error {
		err := r.fetch(ctx, w.TopicID, spans, doubtful)
		if err != nil {
			doubtful = true
			r.at.Store(nil)
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	for _, s := range w.Spans {
		events = append(events, spans[s.Partition].events...)
		lost += int64(spans[s.Partition].lost)
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.progress, b.progress) })
	for i := range events {
		events[i].place = int32(i)
	}
	return slices.DeleteFunc(events, func(e event) bool { return e.value == nil }), lost, nil
}

// fetch reads what is left of some spans. With doubtful, it first makes sure that the log has them.
func (r *reader) fetch(ctx context.Context, topicID string, spans map[int32]*spanReading, doubtful bool) (err error) {
	at := r.at.Load()
	if at == nil || at.replaces(topicID) {
		if at, err = r.topic.locate(ctx); err != nil {
			return err
		}
		r.at.Store(at)
	}
	if at.replaces(topicID) {
		for _, s := range spans {
			err = cmp.Or(err, r.discard(s, r.topic.remade()))
		}
		return err
	}
	if doubtful {
		if err := r.checkBounds(ctx, at, spans); err != nil {
			return err
		}
	}
	for wants := wantsOf(spans); len(wants) > 0; wants = wantsOf(spans) {
		advanced := false
		err := r.topic.fetch(ctx, at, wants, func(p int32, got fetched) error {
			advanced = advanced || got.next > wants[p].offset
			s := spans[p]
			if s.add(got) {
				return nil
			}
			return r.discard(s, r.topic.rewritten(p, s.events[len(s.events)-1].offset+1))
		})
		if err != nil {
			return err
		}
		if !advanced {
			return errors.New("the brokers send none of the records that are asked for")
		}
	}
	return nil
}

func wantsOf(spans map[int32]*spanReading) map[int32]want {
	// This allows for the records' keys and framing, and for the other records of the first and the last batch.
	const bytesPerRow, slack = 64, 32 << 10
	wants := map[int32]want{}
	for p, s := range spans {
		if !s.finished() {
			wants[p] = want{offset: s.events[s.done].offset, bytes: s.Bytes + bytesPerRow*int64(len(s.events)) + slack}
		}
	}
	return wants
}

func (r *reader) checkBounds(ctx context.Context, at *placement, spans map[int32]*spanReading) error {
	var partitions []int32
	for p := range wantsOf(spans) {
		partitions = append(partitions, p)
	}
	starts, ends, err := r.topic.bounds(ctx, at, partitions)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		s := spans[p]
		needed, end := s.events[s.done].offset, s.events[len(s.events)-1].offset+1
		switch {
		case end > ends[p]:
			if err := r.discard(s, r.topic.truncated(p, end, ends[p])); err != nil {
				return err
			}
		case needed < starts[p] && !r.config.Options.skipsLost():
			return lost(r.topic.overtaken(p, needed, starts[p]))
		default:
			s.lost += s.settleBefore(starts[p])
		}
	}
	return nil
}

// discard gives up a whole span whose offsets may now hold other records. Those get ranges of their own.
func (r *reader) discard(s *spanReading, why string) error {
	if !r.config.Options.skipsLost() {
		return lost(why)
	}
	for i := range s.events {
		s.events[i].value = nil
	}
	s.done, s.lost = len(s.events), len(s.events)
	return nil
}
