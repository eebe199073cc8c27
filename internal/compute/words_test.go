package compute

import (
	"slices"
	"testing"
)

func TestViewsShareLittleEndianMemory(t *testing.T) {
	floats := []float32{1, 2}
	b := Bytes(floats)
	if !slices.Equal(b, []byte{0, 0, 0x80, 0x3f, 0, 0, 0, 0x40}) {
		t.Errorf("bytes %x", b)
	}
	Words[float32](b)[1] = 5
	if floats[1] != 5 {
		t.Error("the view is a copy")
	}
	if len(Words[float32](b[:7])) != 1 || Words[uint64](b[:7]) != nil || len(Bytes[int64](nil)) != 0 {
		t.Error("a part of a word counts")
	}
}

func TestResizeReusesMemory(t *testing.T) {
	first := Resize([]int(nil), 16)
	if again := Resize(first[:1], 17); len(first) != 16 || len(again) != 17 || &again[0] != &first[0] {
		t.Error("a slightly larger slice was allocated anew")
	}
}
