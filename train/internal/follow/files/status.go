package files

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/follow"
)

// clockSlack is more than a file's time is behind the moment of its change, as file systems and stores round it down.
const clockSlack = 2 * time.Second

// shown is what Describe needs of the source.
type shown struct {
	totals
	problems []string
	failure  string
	// waiting has a hash of the path of each file that has yet to be taken, and arrived is when the first of them came.
	waiting map[uint64]bool
	arrived time.Time
	// Every file that was last changed before settled has been taken, or been named. It is 0 while that is not known of any.
	settled int64
}

// publish updates what is shown.
func (s *Source) publish() {
	now := time.Now()
	next := shown{totals: s.cursor.totals, waiting: map[uint64]bool{}}
	if err := cmp.Or(s.failure, s.outage); err != nil {
		next.failure = err.Error()
	}
	if s.recalled && !s.asOf.IsZero() && s.cursor.Newest != 0 {
		// The newest file bounds it too, in case the clock that gives files their times is behind this one.
		next.settled = min(s.asOf.Add(-clockSlack).UnixNano(), s.cursor.Newest+int64(clockSlack))
	}
	for _, f := range s.withheld {
		// Its modification time may be years ago, and would stop all deleting.
		next.settled = min(next.settled, f.Changed.UnixNano())
	}
	var troubles []string
	for _, f := range s.waiting {
		if s.holdsBack(f, now) {
			next.settled = min(next.settled, f.oldestTime())
		}
		switch {
		case f.trouble != "":
			troubles = append(troubles, f.trouble)
		case !f.Uncommitted && !f.unfit:
			next.waiting[f.hash] = true
			if next.arrived.IsZero() || f.arrived.Before(next.arrived) {
				next.arrived = f.arrived
			}
		}
	}
	slices.Sort(troubles)
	next.problems = slices.Concat(s.cursor.problems, s.unreadable, troubles[:min(len(troubles), shownProblems)])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown = next
}

// Describe implements [follow.Source].
func (s *Source) Describe(status *job.Following, unfinished, uncovered []follow.Range) {
	s.mu.Lock()
	now := s.shown
	s.mu.Unlock()

	status.Files, status.LateFiles, status.ChangedFiles = now.Files, now.Late, now.Changed
	status.Problems, status.SourceError = append(status.Problems, now.problems...), now.failure
	arrived, running := now.arrived, map[uint64]bool{}
	for _, r := range unfinished {
		if arrived.IsZero() || r.Arrived.Before(arrived) {
			arrived = r.Arrived
		}
		_, hashes := headOf(r)
		for hash := range slices.Chunk(hashes, 8) {
			if hash := binary.LittleEndian.Uint64(hash); !now.waiting[hash] {
				running[hash] = true
			}
		}
	}
	status.LagFiles, status.LagSeconds = int64(len(now.waiting)+len(running)), 0
	if !arrived.IsZero() {
		status.LagSeconds = max(time.Since(arrived).Seconds(), 0)
	}
	before := now.settled
	for _, r := range slices.Concat(unfinished, uncovered) {
		oldest, _ := headOf(r)
		before = min(before, oldest)
	}
	status.DeletableBefore = time.Time{}
	if before > 0 {
		// Tools that choose files by age differ in whether they include the very moment.
		status.DeletableBefore = time.Unix(0, before-1).UTC().Truncate(time.Millisecond)
	}
}
