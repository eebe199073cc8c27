package source

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// checkSplit holds the splitters that work on vectors and on words to one that works on bytes.
func checkSplit(t *testing.T, r *Record, line []byte, delimiter byte) {
	t.Helper()
	plain := isASCII(line) && !bytes.Contains(line, []byte(`"`))
	want := bytes.Split(line, []byte{delimiter})
	sameCell := func(s Span, cell []byte) bool { return bytes.Equal(r.At(s), Trim(cell)) }
	// What follows a line in its buffer must not count, and a line at the buffer's end is split by words.
	followed := append(slices.Clip(line), bytes.Repeat([]byte{delimiter, '"', ' ', 0xff}, stride)...)[:len(line)]
	for _, text := range [][]byte{followed, slices.Clip(line)} {
		r.reset()
		if splitPlain(r, text, delimiter) != plain {
			t.Fatalf("%q: plain is %v", line, plain)
		}
		if plain && !slices.EqualFunc(r.Cells, want, sameCell) {
			t.Fatalf("%q: got %v, want %q", line, r.Cells, want)
		}
	}
	if plain && suitsVectors(followed) {
		enough := 1 + len(line)%len(want)
		count := splitByVectors(r, followed, delimiter, enough)
		if count != len(want) || !slices.EqualFunc(r.Cells, want[:enough], sameCell) {
			t.Fatalf("%q: got %v of %d cells, want %q", line, r.Cells, count, want[:enough])
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add([]byte(strings.Repeat("abc, d,,\x00,-,", 12)+"\r"), byte(','))
	f.Add([]byte("1\t\x08\t\x09 2\t\x7f!"), byte('\t'))
	f.Fuzz(func(t *testing.T, line []byte, delimiter byte) {
		if delimiter&0x80 == 0 && delimiter != '\r' && len(line) <= MaxColumns {
			checkSplit(t, new(Record), line, delimiter)
		}
	})
}

func TestRandomLinesSplitAsByBytes(t *testing.T) {
	const usual, rare = "0123456789abz!#~", " \r\x00\x1f\x7f\"\x80\xff"
	random := rand.New(rand.NewPCG(1, 2))
	var r Record
	for range 20_000 {
		delimiter, gap := ",\t;|"[random.IntN(4)], 1+random.IntN(12)
		line := make([]byte, random.IntN(4*stride))
		for i := range line {
			line[i] = usual[random.IntN(len(usual))]
			if random.IntN(gap) == 0 {
				line[i] = delimiter
			}
		}
		for range min(random.IntN(3), len(line)) {
			line[random.IntN(len(line))] = rare[random.IntN(len(rare))]
		}
		checkSplit(t, &r, line, delimiter)
	}
}

func TestLeadingFewDigits(t *testing.T) {
	cells := []string{"12345678", "", "7", "123456789", "1.5", "1234567/", ":", "more text, so that no cell lies at the end"}
	var r Record
	r.Set(cells)
	for i, cell := range cells {
		want := 2
		if FewDigits([]byte(cell)) {
			want = 3
		}
		if got := r.LeadingFewDigits([]int{2, 0, i, -1, 0}); got != want {
			t.Errorf("%q: %d cells passed, not %d", cell, got, want)
		}
	}
}
