package frame

import (
	"math"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
)

func TestNarrowRoundsToTheNearestEvenAndStaysFinite(t *testing.T) {
	for bits, want := range map[uint32]uint32{
		0x3f807fff: 0x3f80, 0x3f808000: 0x3f80, 0x3f808001: 0x3f81, 0xbf818000: 0xbf82, 0x80000000: 0x8000,
		0x7f7effff: 0x7f7f, 0x7f7fffff: 0x7f7f, 0xff7fffff: 0xff7f, 0x7f800000: 0x7f80, 0x7fffffff: 0x7fff,
	} {
		got := []float32{0}
		Widen(got, AppendNarrow(nil, []float32{math.Float32frombits(bits)}))
		if math.Float32bits(got[0]) != want<<16 {
			t.Errorf("%#x became %#x, want %#x0000", bits, math.Float32bits(got[0]), want)
		}
	}
}

func TestAMixedRequestIsWidenedAndItsReplyNarrowedInPlace(t *testing.T) {
	wide, narrow := Share{Op: Op{Kind: Pull, Wanted: 4}}, Share{Op: Op{Kind: Pull, Narrow: 1, Wanted: 6}}
	push := Share{Op: Op{Kind: Push, Narrow: 1, Sent: 4}, Values: AppendNarrow(nil, []float32{1.5, -2})}
	r := Request{Shares: []Share{push, wide, narrow, wide, narrow}, Wanted: 20}
	r.Widen(nil)
	if got := r.Shares[0]; r.Wanted != 32 || got.Sent != 8 || !slices.Equal(compute.Words[float32](got.Values), []float32{1.5, -2}) {
		t.Fatalf("got %+v", r)
	}
	reply := compute.Bytes([]float32{0.1, 1, 2, 3, 0.2, 4, 5, 6})
	want := slices.Concat(reply[:4], AppendNarrow(nil, []float32{1, 2, 3}), reply[16:20], AppendNarrow(nil, []float32{4, 5, 6}))
	if got := reply[:r.Narrow(reply)]; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}
