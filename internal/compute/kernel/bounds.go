package kernel

import (
	"fmt"
	"math/bits"
)

// A shapeError is the panic of a kernel whose operand is too short. Formatting it late keeps the
// checks small enough to be inlined.
type shapeError struct {
	operand            string
	length, rows, cols int
}

func (e shapeError) Error() string {
	return fmt.Sprintf("kernel: %s has %d elements, which cannot hold %d×%d", e.operand, e.length, e.rows, e.cols)
}

// need panics unless x has n elements. The assembly trusts these checks.
func need(operand string, x []float32, n int) {
	if len(x) < n {
		panic(shapeError{operand, len(x), 1, n})
	}
}

// needMatrix panics unless x holds rows×cols elements.
func needMatrix(operand string, x []float32, rows, cols int) {
	overflow, size := bits.Mul(uint(rows), uint(cols))
	if rows|cols < 0 || overflow != 0 || size > uint(len(x)) {
		panic(shapeError{operand, len(x), rows, cols})
	}
}
