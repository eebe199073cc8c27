//go:build amd64 || arm64

package kernel

func prefetch(first, last uintptr)
