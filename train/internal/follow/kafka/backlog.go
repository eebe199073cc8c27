package kafka

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster/muster/internal/wait"
	"github.com/muster/muster/train/internal/follow"
)

const (
	// pollEvery is how often a topic is asked for new records. So it also bounds how many ranges a second a trickle of them makes.
	pollEvery = 100 * time.Millisecond
	// A range ends once its values have rangeBytes.
	rangeBytes = 8 << 20
	// A partition's turn ends after turnRows, or once it is turnTime ahead of the oldest row. Shorter turns would keep closer to
	// the order of time, but a worker is sent whole batches, however few of their records it needs.
	turnRows, turnTime = 512, 10 * time.Second
	// mostMarks is about the most rows that a backlog knows of.
	mostMarks = 1 << 20
)

// mark is what the coordinator keeps of a row. Its times are in milliseconds.
type mark struct {
	offset int64
	// time is the record's timestamp, which a producer may have set to anything. arrived is the nearest time at which it can have come.
	time, arrived int64
	bytes         int32
	sum           uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(r *kgo.Record) uint32 {
	return crc32.Update(uint32(r.Timestamp.UnixMilli()), castagnoli, r.Value)
}

// lane is what lies beyond the cursor in one partition.
type lane struct {
	position
	// marks has the rows from Next up to fetched.
	marks           []mark
	fetched, stable int64
	// unproven says that the position's witness has yet to be read again.
	unproven bool
	// emptyAt is the last time at which there was nothing more to fetch, or 0.
	emptyAt int64
	// changed says that the position is not yet in a change.
	changed bool
}

// dry reports whether the lane's oldest row is unknown.
func (l *lane) dry() bool { return len(l.marks) == 0 && (l.unproven || l.fetched < l.stable) }

// backlog is the oldest of what lies beyond a cursor. It holds for one placement, so it is dropped after any failure.
type backlog struct {
	topic   *topic
	options Options
	at      *placement
	lanes   []lane
	polled  time.Time
	// problems are the losses that are not yet in a change.
	problems []string
}

// attach makes sure that a topic still has all that lies beyond a cursor. A cursor that has not begun says where a new job would start.
func attach(ctx context.Context, t *topic, options Options, from cursor) (*backlog, error) {
	at, err := t.locate(ctx)
	if err != nil {
		return nil, err
	}
	b := &backlog{topic: t, options: options, at: at, lanes: make([]lane, len(at.leaders))}
	if from.begun() && at.replaces(from.TopicID) {
		if err := b.lose(t.remade()); err != nil {
			return nil, err
		}
		from = cursor{}
	}
	if len(from.Places) > len(at.leaders) {
		return nil, errors.New("the broker knows fewer of its partitions than there were")
	}
	starts, ends, err := t.bounds(ctx, at, at.partitions())
	if err != nil {
		return nil, err
	}
	for _, p := range at.partitions() {
		// A partition that the cursor lacks was added later, and is needed from offset 0.
		place, known := from.Places[p]
		l := &b.lanes[p]
		l.position, l.changed = place, !known || !from.begun() || from.TopicID != at.topicID()
		switch {
		case !from.begun():
			l.position = position{Next: min(max(place.Next, starts[p]), ends[p])}
		case place.Next < starts[p]:
			l.position, l.changed, err = position{Next: starts[p]}, true, b.lose(t.overtaken(p, place.Next, starts[p]))
		case place.Next > ends[p]:
			l.position, l.changed, err = position{Next: ends[p]}, true, b.lose(t.truncated(p, place.Next, ends[p]))
		}
		if err != nil {
			return nil, err
		}
		l.fetched, l.stable, l.unproven = l.Next, ends[p], l.Witness > starts[p]
	}
	return b, nil
}

func (b *backlog) lose(what string) error {
	if !b.options.skipsLost() {
		return lost(what)
	}
	b.problems = append(b.problems, what+"; the job went on without those records")
	return nil
}

// fill asks for new records if a poll is due, and fetches until the oldest row of each partition is known.
func (b *backlog) fill(ctx context.Context) error {
	few := min(max(4*follow.RangeRows/max(len(b.lanes), 1), 64), follow.RangeRows)
	runsLow := func(l *lane) bool { return len(l.marks) < few }
	if time.Since(b.polled) >= pollEvery {
		b.polled = time.Now()
		if _, err := b.fetch(ctx, runsLow); err != nil {
			return err
		}
	}
	for {
		advanced, err := b.fetch(ctx, (*lane).dry)
		if err != nil || !advanced {
			return err
		}
	}
}

// fetch reads on in the lanes that pass a test.
func (b *backlog) fetch(ctx context.Context, test func(*lane) bool) (advanced bool, err error) {
	wants := map[int32]want{}
	for p := range b.lanes {
		l := &b.lanes[p]
		if !test(l) {
			continue
		}
		w := want{offset: l.fetched, bytes: min(max(fetchBytes/int64(len(b.lanes)), 64<<10), 1<<20)}
		if l.unproven {
			w.offset = l.Witness - 1
		}
		wants[int32(p)] = w
	}
	asked := time.Now().UnixMilli()
	err = b.topic.fetch(ctx, b.at, wants, func(p int32, got fetched) error {
		advanced = advanced || got.next > wants[p].offset
		return b.add(p, got, asked)
	})
	return advanced, err
}

func (b *backlog) add(partition int32, got fetched, asked int64) error {
	l, now := &b.lanes[partition], time.Now().UnixMilli()
	most := max(mostMarks/len(b.lanes), turnRows)
	for _, r := range got.rows {
		if r.Offset == l.Witness-1 && checksum(r) != l.Sum {
			if err := b.lose(b.topic.rewritten(partition, l.Witness)); err != nil {
				return err
			}
			l.position, l.changed = position{Next: l.Next}, true
		}
		if r.Offset < l.fetched {
			continue
		}
		if len(l.marks) >= most {
			got.next = r.Offset
			break
		}
		stamp := r.Timestamp.UnixMilli()
		arrived := min(max(stamp, l.emptyAt), now)
		if arrived <= 0 {
			arrived = now
		}
		l.marks = append(l.marks, mark{offset: r.Offset, time: stamp, arrived: arrived, bytes: int32(len(r.Value)), sum: checksum(r)})
	}
	l.unproven = l.unproven && got.next < l.Witness
	l.fetched, l.stable = max(l.fetched, got.next), got.stable
	if l.fetched >= l.stable {
		l.emptyAt = asked
	}
	return nil
}

// oldest returns the partition whose next row is the oldest, given how many of each are taken, or -1 if no row is known.
func (b *backlog) oldest(taken []int) int {
	best := -1
	for p := range b.lanes {
		marks := b.lanes[p].marks
		if taken[p] < len(marks) && (best < 0 || marks[taken[p]].time < b.lanes[best].marks[taken[best]].time) {
			best = p
		}
	}
	return best
}

// choose returns how many rows of each partition the next range has.
func (b *backlog) choose() []int {
	taken := make([]int, len(b.lanes))
	rows, bytes := 0, 0
	hasRoom := func() bool { return rows < follow.RangeRows && bytes < rangeBytes }
	for p := b.oldest(taken); p >= 0 && hasRoom(); p = b.oldest(taken) {
		l := &b.lanes[p]
		turn := l.marks[taken[p]:min(taken[p]+turnRows, len(l.marks))]
		for _, m := range turn {
			if !hasRoom() || m.time-turn[0].time > turnTime.Milliseconds() {
				break
			}
			taken[p]++
			rows++
			bytes += int(m.bytes)
		}
		if taken[p] == len(l.marks) && l.fetched < l.stable {
			// The partition's next row may be older than those of the others.
			break
		}
	}
	return taken
}

// cut takes a range off the backlog, if it has rows, and returns the change that moves the cursor past it and past what is no row.
func (b *backlog) cut() (ranges []follow.Range, change cursor) {
	change = cursor{Version: version, Topic: b.topic.name, TopicID: b.at.topicID(), Places: map[int32]position{}, Problems: b.problems}
	b.problems = nil
	w := where{Version: version, TopicID: change.TopicID}
	rows, arrived := 0, time.Now().UnixMilli()
	for p, count := range b.choose() {
		l := &b.lanes[p]
		if count > 0 {
			w.Spans = append(w.Spans, newSpan(int32(p), l.marks[:count]))
			rows += count
			arrived = min(arrived, l.marks[0].arrived)
			l.Witness, l.Sum = l.marks[count-1].offset+1, l.marks[count-1].sum
			l.marks = l.marks[count:]
		}
		next := l.fetched
		if len(l.marks) > 0 {
			next = l.marks[0].offset
		} else {
			l.marks = nil
		}
		if l.changed || next != l.Next {
			l.Next, l.changed = next, false
			change.Places[int32(p)] = l.position
		}
	}
	if rows > 0 {
		ranges = []follow.Range{{Where: encode(w), Rows: int64(rows), Arrived: time.UnixMilli(arrived)}}
	}
	return ranges, change
}

// awaitPoll waits until the next poll is due.
func (b *backlog) awaitPoll(ctx context.Context) error {
	return wait.For(ctx, pollEvery-time.Since(b.polled))
}
