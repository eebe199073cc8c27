//go:build !amd64 && !arm64

package kernel

func prefetch(_, _ uintptr) {}
