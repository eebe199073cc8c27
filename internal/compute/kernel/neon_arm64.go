package kernel

// tileNEON sets c[6×16] = start[6×16] + a[6×k]·b[k×16], then applies ReLU if asked. k is positive.
// It reads only the given number of rows of a, and repeats the last of them for the rest.
//
//go:noescape
func tileNEON(c, a, b, start []float32, rows, k, ldc, lda, ldb, ldStart int, relu bool)
