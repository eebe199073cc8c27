package variable

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortSpreadSortsAnyNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		numbers := make([]uint64, random.IntN(1<<random.IntN(12)))
		base, shift := random.Uint64(), random.IntN(65)
		for i := range numbers {
			numbers[i] = base + random.Uint64()>>shift
		}
		got := sortSpread(len(numbers), func(i uint32) uint64 { return numbers[i] })
		if !slices.Equal(got, slices.Sorted(slices.Values(numbers))) {
			t.Fatalf("%v became %v", numbers, got)
		}
	}
}
