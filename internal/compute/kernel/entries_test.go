package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// entryKernels take two slices that are indexed by an entry's sum, and two that are indexed by its row.
var entryKernels = map[string]func(sums, rows [2][]float32, entries []Entry, width int){
	"Pool":      func(s, r [2][]float32, entries []Entry, width int) { Pool(s[0], r[0], entries, width) },
	"Place":     func(s, r [2][]float32, entries []Entry, width int) { Place(s[0], r[0], entries, width) },
	"PoolGrad":  func(s, r [2][]float32, entries []Entry, width int) { PoolGrad(r[0], s[0], entries, width) },
	"Pairs":     func(s, r [2][]float32, entries []Entry, width int) { Pairs(s[1], s[0], r[0], entries, width) },
	"PairsGrad": func(s, r [2][]float32, entries []Entry, width int) { PairsGrad(r[1], s[1], s[0], r[0], entries, width) },
}

// drawWidth gives narrow rows an even chance, and otherwise reaches past two of the widest stripes.
func (f *fixture) drawWidth() int { return f.IntN([]int{20, 170}[f.IntN(2)]) }

// drawEntries returns entries with runs of one sum and with repeats, and the lengths of slices that end with the last sum and row.
func (f *fixture) drawEntries(width int) (entries []Entry, sumsLength, rowsLength int) {
	const sums, rows = 3, 5
	sumStride, rowStride := width+f.IntN(3), width+f.IntN(3)
	for range f.IntN(20) {
		entries = append(entries, Entry{Sum: uint32(f.IntN(sums) * sumStride), Row: uint32(f.IntN(rows) * rowStride), Value: f.normal()})
	}
	return entries, (sums-1)*sumStride + width, (rows-1)*rowStride + width
}

func TestEntryKernelsMatchPlainGoToTheBit(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		width := f.drawWidth()
		entries, sumsLength, rowsLength := f.drawEntries(width)
		for name, run := range entryKernels {
			var sums, rows, wantSums, wantRows [2][]float32
			for i := range 2 {
				sums[i], rows[i] = f.slice(sumsLength, f.normal), f.slice(rowsLength, f.normal)
				wantSums[i], wantRows[i] = slices.Clone(sums[i]), slices.Clone(rows[i])
			}
			run(sums, rows, entries, width)
			with("go", func() { run(wantSums, wantRows, entries, width) })
			same(t, name+"'s sums", slices.Concat(sums[:]...), slices.Concat(wantSums[:]...))
			same(t, name+"'s rows", slices.Concat(rows[:]...), slices.Concat(wantRows[:]...))
		}
	})
}

func TestEntryDotsAreInnerProducts(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		width := f.drawWidth()
		entries, sumsLength, rowsLength := f.drawEntries(width)
		sums, rows, dots := f.slice(sumsLength, f.whole), f.slice(rowsLength, f.whole), f.slice(len(entries), unwritten)
		EntryDots(dots, sums, rows, entries, width)
		for i, e := range entries {
			if want := Dot(sums[e.Sum:][:width], rows[e.Row:]); dots[i] != want {
				t.Fatalf("entry %d of width %d gives %g, want %g", i, width, dots[i], want)
			}
		}
	})
}

// Each slice has spare capacity, which a mere reslice would accept.
func TestAnEntryOutOfRangePanics(t *testing.T) {
	const length, width = 30, 9
	pair := func() [2][]float32 { return [2][]float32{make([]float32, length, 99), make([]float32, length, 99)} }
	eachSet(t, func(t *testing.T) {
		for _, bad := range []Entry{{Sum: length - width + 1}, {Row: length - width + 1}, {Sum: math.MaxUint32}, {Row: math.MaxUint32}} {
			entries := []Entry{{}, bad}
			for _, run := range entryKernels {
				mustPanic(t, "out of range", func() { run(pair(), pair(), entries, width) })
			}
			mustPanic(t, "out of range", func() { EntryDots(make([]float32, 2), pair()[0], pair()[0], entries, width) })
		}
		x := pair()[0]
		mustPanic(t, "out of range", func() { Pool(x[:width-1], x, []Entry{{}}, width) })
		mustPanic(t, "cannot name rows of -1", func() { Pool(x, x, []Entry{{}}, -1) })
		mustPanic(t, "products has", func() { Pairs(x[1:], x, x, nil, width) })
		mustPanic(t, "grad has", func() { PairsGrad(x[1:], x, x, x, nil, width) })
		mustPanic(t, "slopes has", func() { PairsGrad(x, x[1:], x, x, nil, width) })
		mustPanic(t, "dots has", func() { EntryDots(nil, x, x, []Entry{{}}, width) })
	})
}
