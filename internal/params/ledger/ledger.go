// Package ledger remembers which pushes a partition has applied, so that a
// closure may run twice and still count once.
//
// A push is named by its closure and its number within that closure. Once the
// coordinator says that a closure has finished, its names are trimmed into a
// range, and all its pushes go on being skipped. Nothing here is safe for
// concurrent use.
package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// Stream names a numbered series of closures: one epoch of a pass, or the closures that one generation scheduled by
// hand in one group.
type Stream struct{ Group, ID uint64 }

// QueueOf names the stream of a generation's nth queue of closures that are scheduled by hand. A pass's id must have its highest bit set.
func QueueOf(group, generation uint64, n uint32) Stream {
	return Stream{group, generation<<32 | uint64(n)}
}

// StreamOf returns the name of the stream that a message describes.
func StreamOf(s *pb.Stream) Stream { return Stream{s.GetGroup(), s.GetId()} }

// Name names a push.
type Name struct {
	Stream Stream
	Seq    uint64
	Push   uint32
}

// Ledger is a set of names. The zero value is empty.
type Ledger struct {
	streams map[Stream]*entries
}

type entries struct {
	finished   Ranges
	unfinished map[uint64]pushes
	commit     *pb.Commit
}

// pushes is a set of push numbers. A partition sees only the pushes that
// touch it, so there may be gaps.
type pushes struct {
	next  uint32   // Every number below is in the set.
	later []uint32 // Ascending.
}

func (l *Ledger) entries(s Stream) *entries {
	e := l.streams[s]
	if e == nil {
		if l.streams == nil {
			l.streams = map[Stream]*entries{}
		}
		e = &entries{unfinished: map[uint64]pushes{}}
		l.streams[s] = e
	}
	return e
}

// Add records a push's name, and reports whether it is new. The shard skips a push that is not.
func (l *Ledger) Add(name Name) bool {
	e := l.entries(name.Stream)
	if e.finished.Has(name.Seq) {
		return false
	}
	seen := e.unfinished[name.Seq]
	at, found := slices.BinarySearch(seen.later, name.Push)
	if found || name.Push < seen.next {
		return false
	}
	if name.Push == seen.next {
		seen.next++
		for len(seen.later) > 0 && seen.later[0] == seen.next {
			seen.next++
			seen.later = seen.later[1:]
		}
	} else {
		seen.later = slices.Insert(seen.later, at, name.Push)
	}
	e.unfinished[name.Seq] = seen
	return true
}

// Trim folds finished closures into ranges.
func (l *Ledger) Trim(s Stream, finished Ranges) {
	e := l.entries(s)
	e.finished.Merge(finished)
	maps.DeleteFunc(e.unfinished, func(seq uint64, _ pushes) bool { return e.finished.Has(seq) })
	if len(e.unfinished) == 0 && len(e.finished) <= 2 {
		// The map is replaced to free its memory, because a Go map never shrinks and a stream outlives its last closure.
		e.unfinished = map[uint64]pushes{}
	}
}

// Round returns how many rounds of a stream have been committed.
func (l *Ledger) Round(s Stream) uint32 {
	if e := l.streams[s]; e != nil {
		return e.commit.GetRound()
	}
	return 0
}

// Commit records a stream's latest round, and trims that round's closures.
func (l *Ledger) Commit(s Stream, commit *pb.Commit) {
	l.Trim(s, Ranges{0, commit.GetEnd()})
	l.streams[s].commit = commit
}

// KeepGroups forgets the streams of groups that have ended.
func (l *Ledger) KeepGroups(open func(group uint64) bool) {
	maps.DeleteFunc(l.streams, func(s Stream, _ *entries) bool { return !open(s.Group) })
}

// ForgetQueues forgets the queues of the generations before one. Their closures never run again,
// and their pushes are refused by generation.
func (l *Ledger) ForgetQueues(before uint64) {
	maps.DeleteFunc(l.streams, func(s Stream, _ *entries) bool { return s.ID>>32 > 0 && s.ID>>32 < before })
}

// Export returns a copy of the ledger, in one order.
func (l *Ledger) Export() []*pb.Stream {
	streams := make([]*pb.Stream, 0, len(l.streams))
	for s, e := range l.streams {
		stream := &pb.Stream{Group: s.Group, Id: s.ID, Finished: slices.Clone(e.finished), Commit: e.commit}
		for seq, seen := range e.unfinished {
			stream.Unfinished = append(stream.Unfinished, &pb.Unfinished{Seq: seq, Next: seen.next, Later: slices.Clone(seen.later)})
		}
		slices.SortFunc(stream.Unfinished, func(a, b *pb.Unfinished) int { return cmp.Compare(a.Seq, b.Seq) })
		streams = append(streams, stream)
	}
	slices.SortFunc(streams, compareStreams)
	return streams
}

// Import undoes Export.
func Import(streams []*pb.Stream) Ledger {
	var l Ledger
	for _, stream := range streams {
		e := l.entries(StreamOf(stream))
		e.finished.Merge(stream.Finished)
		e.commit = stream.Commit
		for _, u := range stream.Unfinished {
			e.unfinished[u.Seq] = pushes{u.Next, slices.Clone(u.Later)}
		}
	}
	return l
}
