package kernel

import (
	"fmt"
	"math"
)

// An Entry is one term of a weighted sum of rows, such as a key of an example. A list of entries describes a whole batch.
//
// The functions that take such a list go through it in order. Any two of its sums, and any two of its rows, must be the same or
// lie apart. They panic if one lies outside a slice.
type Entry struct {
	// Sum and Row are where the sum and the row begin in their slices.
	Sum, Row uint32
	// Value multiplies the row.
	Value float32
}

// Pool adds each entry's row, times its value, to its sum.
func Pool(sums, rows []float32, entries []Entry, width int) {
	lastSum, lastRow, undone := lastStart(width, sums), lastStart(width, rows), 0
	switch activeFor(entries) {
	case avx512:
		undone = poolAVX512(sums, rows, entries, width, lastSum, lastRow)
	case avx2:
		undone = poolAVX2(sums, rows, entries, width, lastSum, lastRow)
	default:
		poolGo(sums, rows, entries, width)
	}
	checkEntries(entries, undone)
}

// Place sets each entry's sum to its row times its value. Where each sum has one entry, that is [Pool] without the two passes over
// memory that clear the sums and read them.
func Place(sums, rows []float32, entries []Entry, width int) {
	lastSum, lastRow, undone := lastStart(width, sums), lastStart(width, rows), 0
	switch activeFor(entries) {
	case avx512:
		undone = placeAVX512(sums, rows, entries, width, lastSum, lastRow)
	case avx2:
		undone = placeAVX2(sums, rows, entries, width, lastSum, lastRow)
	default:
		placeGo(sums, rows, entries, width)
	}
	checkEntries(entries, undone)
}

// PoolGrad takes the gradient of [Pool]'s sums, and adds to that of its rows.
func PoolGrad(grad, slopes []float32, entries []Entry, width int) {
	lastSum, lastRow, undone := lastStart(width, slopes), lastStart(width, grad), 0
	switch activeFor(entries) {
	case avx512:
		undone = poolGradAVX512(slopes, grad, entries, width, lastSum, lastRow)
	case avx2:
		undone = poolGradAVX2(slopes, grad, entries, width, lastSum, lastRow)
	default:
		poolGradGo(grad, slopes, entries, width)
	}
	checkEntries(entries, undone)
}

// Pairs is [Pool] that first multiplies each scaled row with its sum so far, element by element, and adds that to products.
// From zeros, that gives the sum over all pairs of entries. Products is laid out as sums is.
func Pairs(products, sums, rows []float32, entries []Entry, width int) {
	need("products", products, len(sums))
	lastSum, lastRow, undone := lastStart(width, sums), lastStart(width, rows), 0
	switch activeFor(entries) {
	case avx512:
		undone = pairsAVX512(products, sums, rows, entries, width, lastSum, lastRow)
	case avx2:
		undone = pairsAVX2(products, sums, rows, entries, width, lastSum, lastRow)
	default:
		pairsGo(products, sums, rows, entries, width)
	}
	checkEntries(entries, undone)
}

// PairsGrad takes the gradient of the products that [Pairs] gave with these sums and rows, and adds to that of the rows.
func PairsGrad(grad, slopes, sums, rows []float32, entries []Entry, width int) {
	need("grad", grad, len(rows))
	need("slopes", slopes, len(sums))
	lastSum, lastRow, undone := lastStart(width, sums), lastStart(width, rows), 0
	switch activeFor(entries) {
	case avx512:
		undone = pairsGradAVX512(slopes, sums, rows, grad, entries, width, lastSum, lastRow)
	case avx2:
		undone = pairsGradAVX2(slopes, sums, rows, grad, entries, width, lastSum, lastRow)
	default:
		pairsGradGo(grad, slopes, sums, rows, entries, width)
	}
	checkEntries(entries, undone)
}

// EntryDots sets dots[i] to the inner product of the sum and the row of entry i. It ignores the values.
func EntryDots(dots, sums, rows []float32, entries []Entry, width int) {
	need("dots", dots, len(entries))
	clear(dots[:len(entries)])
	lastSum, lastRow, undone := lastStart(width, sums), lastStart(width, rows), 0
	switch activeFor(entries) {
	case avx512:
		undone = entryDotsAVX512(sums, rows, dots, entries, width, lastSum, lastRow)
	case avx2:
		undone = entryDotsAVX2(sums, rows, dots, entries, width, lastSum, lastRow)
	default:
		entryDotsGo(dots, sums, rows, entries, width)
	}
	checkEntries(entries, undone)
}

// activeFor keeps an empty list from the assembly, which reads an entry before it counts them.
func activeFor(entries []Entry) set {
	if len(entries) == 0 {
		return plain
	}
	return active()
}

// lastStart returns the last place in x at which a row can begin. In a longer slice than an entry can reach, its places would have wrapped.
func lastStart(width int, x []float32) int {
	if width < 0 || uint64(len(x)) > math.MaxUint32 {
		panic(fmt.Errorf("kernel: entries cannot name rows of %d among %d elements", width, len(x)))
	}
	return len(x) - width
}

// checkEntries panics if a kernel stopped at an entry that was out of range.
func checkEntries(entries []Entry, undone int) {
	if undone > 0 {
		i := len(entries) - undone
		panic(fmt.Errorf("kernel: entry %d, %+v, is out of range", i, entries[i]))
	}
}

// rowAt returns a row of x, and panics if that would reach past its length.
func rowAt(x []float32, start uint32, width int) []float32 { return x[start:len(x):len(x)][:width] }

func poolGo(sums, rows []float32, entries []Entry, width int) {
	for _, e := range entries {
		axpyGo(rowAt(sums, e.Sum, width), rowAt(rows, e.Row, width), e.Value)
	}
}

func placeGo(sums, rows []float32, entries []Entry, width int) {
	for _, e := range entries {
		scaleGo(rowAt(sums, e.Sum, width), rowAt(rows, e.Row, width), e.Value)
	}
}

func poolGradGo(grad, slopes []float32, entries []Entry, width int) {
	for _, e := range entries {
		axpyGo(rowAt(grad, e.Row, width), rowAt(slopes, e.Sum, width), e.Value)
	}
}

func pairsGo(products, sums, rows []float32, entries []Entry, width int) {
	for _, e := range entries {
		product, sum := rowAt(products, e.Sum, width), rowAt(sums, e.Sum, width)
		for k, x := range rowAt(rows, e.Row, width) {
			scaled := float32(e.Value * x)
			product[k] += float32(scaled * sum[k])
			sum[k] += scaled
		}
	}
}

func pairsGradGo(grad, slopes, sums, rows []float32, entries []Entry, width int) {
	for _, e := range entries {
		to, slope, sum := rowAt(grad, e.Row, width), rowAt(slopes, e.Sum, width), rowAt(sums, e.Sum, width)
		for k, x := range rowAt(rows, e.Row, width) {
			others := sum[k] - float32(e.Value*x)
			to[k] += float32(others * slope[k] * e.Value)
		}
	}
}

func entryDotsGo(dots, sums, rows []float32, entries []Entry, width int) {
	for i, e := range entries {
		matVecGo(dots[i:i+1], rowAt(sums, e.Sum, width), rowAt(rows, e.Row, width))
	}
}
