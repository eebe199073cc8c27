package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func rosterOf(zones string) []Server {
	var roster []Server
	for i, zone := range zones {
		roster = append(roster, Server{ID: uint64(i + 1), Zone: string(zone), Host: fmt.Sprint(i)})
	}
	return roster
}

// rebalance admits the whole roster and makes every move. It returns how many copies were made.
func rebalance(t *testing.T, m *pb.Map, roster []Server, replicas int) (copied int) {
	t.Helper()
	for place := len(m.Servers); place < len(roster); place++ {
		Admit(m, place, roster[place])
	}
	for range 20 * len(m.Partitions) {
		move, ok := Next(m, roster, replicas)
		if !ok {
			return copied
		}
		p := m.Partitions[move.Partition]
		added := slices.DeleteFunc(slices.Clone(move.Copies), func(place uint32) bool { return slices.Contains(p.Copies, place) })
		if len(added) > 1 || len(move.Copies) == 0 || len(slices.Compact(slices.Sorted(slices.Values(move.Copies)))) < len(move.Copies) {
			t.Fatalf("from %v to %v", p.Copies, move.Copies)
		}
		p.Copies, copied = move.Copies, copied+len(added)
	}
	t.Fatal("the moves do not end")
	return 0
}

func TestOnlyThePartitionsThatMustMoveDo(t *testing.T) {
	roster := rosterOf("aaaa")
	m := Initial(roster[:1], 64, 1, 1)
	if copied := rebalance(t, m, roster, 1); copied != 48 {
		t.Errorf("growing from 1 server to 4 copied %d partitions", copied)
	}
	roster[2].Leaving, roster[3].Leaving = true, true
	if copied := rebalance(t, m, roster, 1); copied != 32 {
		t.Errorf("shrinking to 2 copied %d partitions", copied)
	}
	if copies, _ := Count(m); !slices.Equal(copies, []int{32, 32, 0, 0}) {
		t.Errorf("the servers hold %v", copies)
	}
	roster[0].Leaving, roster[1].Leaving = true, true
	if move, ok := Next(m, roster, 1); ok {
		t.Errorf("with nowhere to go: %v", move)
	}
}

func TestARestoreNeedsNoMoves(t *testing.T) {
	for _, zones := range []string{"aa", "aaa", "aaaa", "aaaaa", "abab", "aabb", "abc", "aaab"} {
		if copied := rebalance(t, Initial(rosterOf(zones), 64, 2, 1), rosterOf(zones), 2); copied > 1 {
			t.Errorf("%s: %d partitions were copied", zones, copied)
		}
	}
}

func TestCopiesEndUpApartAndEven(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		zones, replicas := "", 1+random.IntN(3)
		for range replicas + 1 + random.IntN(5) {
			zones += string("ab"[random.IntN(1+random.IntN(2))])
		}
		roster := rosterOf(zones)
		m := Initial(roster[:1+random.IntN(len(roster))], 32, replicas, 1)
		rebalance(t, m, roster, replicas)
		gone := func(place int) bool { return place == len(roster)-1 }
		if (Orphan(m, gone) >= 0) != (replicas == 1) {
			t.Fatalf("%s with %d copies: orphan %d", zones, replicas, Orphan(m, gone))
		}
		roster[len(roster)-1].Leaving = true
		if replicas > 1 {
			Remove(m, gone)
		}
		rebalance(t, m, roster, replicas)
		mixed := slices.ContainsFunc(roster[:len(roster)-1], func(s Server) bool { return s.Zone != roster[0].Zone })
		for _, p := range m.Partitions {
			apart := slices.ContainsFunc(p.Copies, func(place uint32) bool { return roster[place].Zone != roster[p.Copies[0]].Zone })
			if len(p.Copies) != replicas || apart != (mixed && replicas > 1) {
				t.Fatalf("%s with %d copies: a partition is on %v", zones, replicas, p.Copies)
			}
		}
		if copies, _ := Count(m); !mixed && slices.Max(copies)-slices.Min(copies[:len(roster)-1]) > 1 {
			t.Fatalf("%s with %d copies: the servers hold %v", zones, replicas, copies)
		}
	}
}
