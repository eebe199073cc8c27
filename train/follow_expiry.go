package train

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/train/internal/feature"
)

// farFuture is how long after its arrival an event's time may lie. Later ones are placeholders such as 2099, or mistakes.
const farFuture = 5 * 365 * 24 * time.Hour

// streamEncoding returns the encoding that a stream is read with. Its rows have their times if those decide when rows expire.
func (f *fitting) streamEncoding() *feature.Encoding {
	enc := f.data.groupedEncoding().WithItemTexts()
	if f.Config.Model.ExpireAfter == 0 {
		return enc
	}
	return enc.WithTime(enc.ColumnName(f.Config.Data.Time))
}

// datePush gives the push that waits in the stepper's ops the time of its batch, if that has one, and notes it in the piece's result.
func (s *stepper) datePush(arrived time.Time, result *streamResult) {
	when, events := arrived, s.batch.Len()
	if len(s.batch.Times) > 0 {
		when, events = middleTime(s.batch.Times, arrived.Add(farFuture))
	}
	if events == 0 {
		return
	}
	for i, op := range s.ops {
		s.ops[i] = op.At(when, events)
	}
	result.Earliest = min(cmp.Or(result.Earliest, when.Unix()), when.Unix())
	result.Latest = max(result.Latest, when.Unix())
}

// middleTime returns the median of the times that can be believed, which a few wrong ones do not move, and how many have reached it.
// It overwrites the times.
func middleTime(times []uint32, latest time.Time) (middle time.Time, events int) {
	times = slices.DeleteFunc(times, func(t uint32) bool { return t == feature.NoTime || int64(t) > latest.Unix() })
	if len(times) == 0 {
		return time.Time{}, 0
	}
	slices.Sort(times)
	median := times[(len(times)-1)/2]
	return time.Unix(int64(median), 0), len(times) - slices.Index(times, median)
}

// eventPace follows how fast the time of the events moves from piece to piece.
type eventPace struct {
	// pieces counts those that have finished with times. The last of them had that number, and its times ended at latest.
	pieces, number int
	latest         int64
	// seconds is about the most that a recent piece has moved the time.
	seconds float64
	// untimed counts the latest rows that have had no time.
	untimed int64
}

func (p *eventPace) add(number int, r streamResult) {
	const fading = 0.95
	moved := float64(r.Latest - r.Earliest)
	if p.pieces > 0 && number != p.number {
		moved = max(moved, math.Abs(float64(r.Latest-p.latest)/float64(number-p.number)))
	}
	*p = eventPace{pieces: p.pieces + 1, number: number, latest: r.Latest, seconds: max(moved, fading*p.seconds)}
}

// ahead returns how many pieces may run side by side, so that their times lie within a small part of the age at which rows expire.
//
// The servers' time is that of the foremost piece. In a backlog whose pieces span months, that one would evict the rows that
// the others are still training, and the keys of those others would count as recent.
// A busy stream's pieces span too little to be held back.
func (p *eventPace) ahead(age time.Duration) int {
	const shareOfAge, piecesPerStep = 1.0 / 8, 8
	// The pace is not known at the start, so the number rises step by step.
	most := float64(1 + p.pieces/piecesPerStep)
	return int(max(min(shareOfAge*age.Seconds()/p.seconds, most), 1))
}

// noteTimes takes in a piece's times, and warns when the rows have none that could make the tables' rows expire.
func (f *following) noteTimes(number int, r streamResult) {
	// A few such rows are no sign of a wrong column.
	const many = 1000
	switch p := &f.pace; {
	case r.Latest != 0:
		p.add(number, r)
	case f.Config.Model.ExpireAfter > 0 && p.untimed < many:
		p.untimed += r.Good
		if p.untimed >= many {
			f.note("warning: the last %d rows have no date or time since 1970 in the column %q of data.time, so nothing expires",
				p.untimed, f.Config.Data.Time)
		}
	}
}
