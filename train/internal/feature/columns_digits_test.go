package feature

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestAWholeNumberHashesAsItsDigitsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range uint64(10_000) {
		// Each half takes every value.
		for _, n := range []uint64{i + 1, i*10_000 + 1, i*10_000 + 9999, 1 + random.Uint64N(99_999_999)} {
			if hashDigits(7, n) != hash(7, strconv.AppendUint(nil, n, 10)) {
				t.Fatalf("%d has another key than its text", n)
			}
		}
	}
}
