//go:build !arm64

package kernel

func tileNEON(_, _, _, _ []float32, _, _, _, _, _, _ int, _ bool) {
	panic("kernel: not an arm64 processor")
}
