package ledger

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// Progress merges several ledgers' streams. A closure has finished only if
// every ledger has trimmed it, since a checkpoint copies partitions at
// different moments. A round is committed if any ledger has seen its commit.
func Progress(ledgers [][]*pb.Stream) []*pb.Stream {
	var merged []*pb.Stream
	byName, seenIn := map[Stream]*pb.Stream{}, map[Stream]int{}
	for _, streams := range ledgers {
		for _, s := range streams {
			name := StreamOf(s)
			seenIn[name]++
			m := byName[name]
			if m == nil {
				m = &pb.Stream{Group: s.Group, Id: s.Id, Finished: s.Finished}
				byName[name] = m
				merged = append(merged, m)
			}
			m.Finished = Ranges(m.Finished).Intersect(s.Finished)
			if s.Commit.GetRound() > m.Commit.GetRound() {
				m.Commit = s.Commit
			}
		}
	}
	for _, m := range merged {
		if seenIn[StreamOf(m)] < len(ledgers) {
			m.Finished = nil
		}
	}
	slices.SortFunc(merged, compareStreams)
	return merged
}

func compareStreams(a, b *pb.Stream) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Id, b.Id))
}
