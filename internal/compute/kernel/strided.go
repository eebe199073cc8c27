package kernel

import "math/bits"

// Strided is a matrix whose rows begin Stride elements apart, such as some columns of a wider one. With a stride of 0 all its rows are one.
type Strided struct {
	Data   []float32
	Stride int
}

// need panics unless the matrix has rows×width elements.
func (m Strided) need(operand string, rows, width int) {
	overflow, last := bits.Mul(uint(max(rows-1, 0)), uint(m.Stride))
	fits := overflow == 0 && width <= len(m.Data) && last <= uint(len(m.Data)-width)
	if rows|width|m.Stride < 0 || rows > 0 && !fits {
		panic(shapeError{operand, len(m.Data), rows, width})
	}
}

func (m Strided) row(i, width int) []float32 { return m.Data[i*m.Stride:][:width] }

// CopyStrided sets dst[rows×width] = src.
func CopyStrided(dst, src Strided, rows, width int) {
	dst.need("dst", rows, width)
	src.need("src", rows, width)
	switch active() {
	case avx512:
		copyStridedAVX512(dst.Data, src.Data, dst.Stride, src.Stride, rows, width)
	case avx2:
		copyStridedAVX2(dst.Data, src.Data, dst.Stride, src.Stride, rows, width)
	default:
		copyRows(dst.Data, src.Data, rows, width, dst.Stride, src.Stride)
	}
}

// MulStrided sets dst[rows×width] = a·b, element by element. Dst may be one of the two.
func MulStrided(dst, a, b Strided, rows, width int) {
	dst.need("dst", rows, width)
	a.need("a", rows, width)
	b.need("b", rows, width)
	switch active() {
	case avx512:
		mulStridedAVX512(dst.Data, a.Data, b.Data, dst.Stride, a.Stride, b.Stride, rows, width)
	case avx2:
		mulStridedAVX2(dst.Data, a.Data, b.Data, dst.Stride, a.Stride, b.Stride, rows, width)
	default:
		mulStridedGo(dst, a, b, rows, width)
	}
}

// MulAddStrided sets dst[rows×width] += a·b, element by element and row after row. So a dst with a stride of 0 sums the rows.
func MulAddStrided(dst, a, b Strided, rows, width int) {
	dst.need("dst", rows, width)
	a.need("a", rows, width)
	b.need("b", rows, width)
	switch active() {
	case avx512:
		mulAddStridedAVX512(dst.Data, a.Data, b.Data, dst.Stride, a.Stride, b.Stride, rows, width)
	case avx2:
		mulAddStridedAVX2(dst.Data, a.Data, b.Data, dst.Stride, a.Stride, b.Stride, rows, width)
	default:
		mulAddStridedGo(dst, a, b, rows, width)
	}
}

func mulStridedGo(dst, a, b Strided, rows, width int) {
	for i := range rows {
		to, y := dst.row(i, width), b.row(i, width)
		for k, x := range a.row(i, width) {
			to[k] = x * y[k]
		}
	}
}

func mulAddStridedGo(dst, a, b Strided, rows, width int) {
	for i := range rows {
		to, y := dst.row(i, width), b.row(i, width)
		for k, x := range a.row(i, width) {
			to[k] += float32(x * y[k])
		}
	}
}
