package kafka

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/follow"
)

// observed is what a source has lately seen of its topic.
type observed struct {
	// ends has each partition's last stable offset.
	ends map[int32]int64
	// heads has an entry for each partition of the latest backlog.
	heads []head
	// These say why the records or the ends cannot be read, and why the sample has no row.
	fetchOutage, watchOutage, unusable string
}

// head describes what a backlog had of a partition. Its times are in milliseconds.
type head struct {
	stable int64
	// arrived and time are those of the first row that was not in a range. Without one, they are when the partition was last asked.
	arrived, time int64
}

func (o *observed) outage() string { return cmp.Or(o.fetchOutage, o.watchOutage, o.unusable) }

// setOutage sets one of the causes in s.seen, and tells a person when an outage begins.
func (s *topicSource) setOutage(cause *string, why string) {
	s.mu.Lock()
	before := s.seen.outage()
	*cause = why
	after := s.seen.outage()
	s.mu.Unlock()
	if before == "" && after != "" {
		s.note(after + "; waiting")
	}
}

func (s *topicSource) observeEnds(ends map[int32]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen.ends = ends
}

func (s *topicSource) observe(b *backlog) {
	heads := make([]head, len(b.lanes))
	for p, l := range b.lanes {
		heads[p] = head{stable: l.stable, arrived: l.emptyAt, time: l.emptyAt}
		if len(l.marks) > 0 {
			heads[p].arrived, heads[p].time = l.marks[0].arrived, l.marks[0].time
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen.heads = heads
}

func (s *topicSource) partitions() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen.ends)
}

func (s *topicSource) Describe(status *job.Following, unfinished, uncovered []follow.Range) {
	s.mu.Lock()
	at, seen := s.cursor, s.seen
	s.mu.Unlock()
	status.SourceError, status.Problems = seen.outage(), slices.Clone(at.Problems)
	if !at.begun() {
		// Where the job starts is not settled, so nothing lags yet.
		return
	}
	status.Offsets = make([]job.Offsets, max(len(at.Places), len(seen.ends)))
	// waiting is when the oldest untrained row arrived, and needed is the oldest timestamp that a restore could need.
	waiting, needed := int64(math.MaxInt64), int64(math.MaxInt64)
	for p := range status.Offsets {
		var h head
		if p < len(seen.heads) {
			h = seen.heads[p]
		}
		next := at.Places[int32(p)].Next
		end := max(seen.ends[int32(p)], h.stable, next)
		status.Offsets[p] = job.Offsets{Partition: int32(p), Covered: next, Trained: next, End: end}
		if next < end && h.arrived > 0 {
			waiting = min(waiting, h.arrived)
		}
		needed = min(needed, h.time)
	}
	for _, r := range unfinished {
		waiting = min(waiting, r.Arrived.UnixMilli())
		for _, part := range at.spansOf(r) {
			offsets := &status.Offsets[part.Partition]
			offsets.Trained = min(offsets.Trained, part.From)
		}
	}
	for _, r := range uncovered {
		for _, part := range at.spansOf(r) {
			offsets := &status.Offsets[part.Partition]
			offsets.Covered, needed = min(offsets.Covered, part.From), min(needed, part.Oldest)
		}
	}
	status.LagRecords, status.LagSeconds = 0, 0
	for _, offsets := range status.Offsets {
		status.LagRecords += offsets.End - offsets.Trained
	}
	if waiting < math.MaxInt64 {
		status.LagSeconds = max(time.Since(time.UnixMilli(waiting)).Seconds(), 0)
	}
	if needed > 0 && needed < math.MaxInt64 {
		status.DeletableBefore = time.UnixMilli(needed).UTC()
	}
}

// spansOf returns those of a range's spans that lie in the cursor's partitions. A range of an earlier topic has none.
func (c cursor) spansOf(r follow.Range) []span {
	w, err := decode[where](r.Where)
	if err != nil || w.TopicID != c.TopicID {
		return nil
	}
	return slices.DeleteFunc(w.Spans, func(s span) bool { return s.Partition < 0 || int(s.Partition) >= len(c.Places) })
}
