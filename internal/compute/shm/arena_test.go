package shm

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRegionsNeverOverlap(t *testing.T) {
	memory := make([]byte, 64<<10)
	arena, random := Over(memory), rand.New(rand.NewPCG(1, 2))
	var held []Region
	refusals := 0
	for step := range 20_000 {
		region, fits := arena.Alloc(1 + random.IntN(4<<10))
		if fits {
			copy(region.Bytes, bytes.Repeat([]byte{byte(step)}, len(region.Bytes)))
			held = append(held, region)
			continue
		}
		refusals++
		for range min(3, len(held)) {
			i := random.IntN(len(held))
			seen, _ := Mapping(memory).Slice(held[i].At, len(held[i].Bytes))
			if len(seen) == 0 || &seen[0] != &held[i].Bytes[0] || bytes.Count(seen, seen[:1]) != len(seen) {
				t.Fatalf("step %d: the region at %d was overwritten, or the receiver sees other bytes", step, held[i].At)
			}
			held[i].Free()
			held = slices.Delete(held, i, i+1)
		}
	}
	for i := range held {
		held[i].Free()
	}
	if _, fits := arena.Alloc(len(memory) - line); !fits || refusals == 0 {
		t.Errorf("after %d refusals, an empty arena has room for one whole region: %t", refusals, fits)
	}
}

func TestTheLowestGapIsUsedAgainUntilClose(t *testing.T) {
	arena := Over(make([]byte, 4<<10))
	first, _ := arena.Alloc(100)
	arena.Alloc(100)
	at := first.At
	first.Free()
	again, _ := arena.Alloc(100)
	if again.At != at {
		t.Errorf("got the offset %d, want %d", again.At, at)
	}
	arena.Close()
	again.Free()
	if _, fits := arena.Alloc(1); fits {
		t.Error("a closed arena gave a region")
	}
}

func TestSliceRefusesWhatIsOutOfBounds(t *testing.T) {
	mapping := make(Mapping, 128)
	for _, c := range []struct {
		at uint32
		n  int
	}{{0, 8}, {4, 8}, {64, 65}, {136, 0}, {1<<32 - 8, 16}, {8, -1}} {
		if _, fits := mapping.Slice(c.at, c.n); fits {
			t.Errorf("%d bytes at %d were taken", c.n, c.at)
		}
	}
	if slice, fits := mapping.Slice(64, 64); !fits || cap(slice) != 64 {
		t.Errorf("the last bytes give a capacity of %d, %t", cap(slice), fits)
	}
}
