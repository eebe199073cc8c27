//go:build !amd64

package source

const hasVectors = false

func markDelimiters(*Span, []byte, int, byte) (count int, spaces bool) { return -1, false }
