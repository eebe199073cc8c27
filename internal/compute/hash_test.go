package compute

import (
	"math"
	"testing"
)

func TestKeyIsSplitMix64(t *testing.T) {
	// The generator's first outputs for seed 0.
	for i, want := range []uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f} {
		if got := HashKey(uint64(i+1) * HashStep); got != want {
			t.Errorf("output %d is %#x, want %#x", i, got, want)
		}
	}
}

func TestPartitionsAreOrderedAndEven(t *testing.T) {
	const partitions, keys = 7, 70000
	if Partition(0, partitions) != 0 || Partition(math.MaxUint64, partitions) != partitions-1 {
		t.Error("the lowest and highest hashes are not in the first and last partitions")
	}
	var counts [partitions]int
	for key := range uint64(keys) {
		counts[Partition(HashKey(key<<20), partitions)]++
	}
	for _, count := range counts {
		if count < 9600 || count > 10400 {
			t.Fatalf("keys by partition: %v", counts)
		}
	}
}

func TestNamesDifferByTextAndByEachNumber(t *testing.T) {
	seen := map[uint64]bool{}
	names := []uint64{
		HashName("a"), HashName("b"), HashName("a", 0), HashName("a", 1), HashName("a", 0, 0), HashName("a", 0, 1), HashName("a", 1, 0),
	}
	for i, name := range names {
		if seen[name] {
			t.Errorf("name %d repeats an earlier one", i)
		}
		seen[name] = true
	}
}
