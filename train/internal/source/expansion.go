package source

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// A file may unpack to maxExpansion times its size, or to alwaysUnpacked bytes if that is more.
const (
	maxExpansion   = 500
	alwaysUnpacked = 256 << 20
)

// A file is measured once it has unpacked to suspectBytes, and to suspectExpansion times what was read of it. Real data seldom does.
const (
	suspectExpansion = 100
	suspectBytes     = 8 << 20
)

var errExpansion = fmt.Errorf("the file unpacks to more than the limit of %d times its size; unpack it first", maxExpansion)

func unpackedLimit(size int64) int64 { return max(size*maxExpansion, alwaysUnpacked) }

// counter counts the bytes that are read through it.
type counter struct {
	in    io.Reader
	bytes int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	c.bytes += int64(n)
	return n, err
}

// lookahead refuses a file early if it will pass the limit. Parsing up to the limit takes many times as long as unpacking.
type lookahead struct {
	packed   *counter
	unpacked counter
	// measure is nil once it has been called.
	measure func() error
}

func (l *lookahead) Read(p []byte) (int, error) {
	if measure := l.measure; measure != nil && l.unpacked.bytes > max(l.packed.bytes*suspectExpansion, suspectBytes) {
		l.measure = nil
		// Any other error is left for the reading itself, which meets it at the right line.
		if err := measure(); errors.Is(err, errExpansion) {
			return 0, err
		}
	}
	return l.unpacked.Read(p)
}

// measure unpacks a file and keeps nothing.
func measure(ctx context.Context, path, compression string) error {
	s, err := unpack(ctx, path, compression)
	if err != nil {
		return err
	}
	defer s.Close()
	_, err = io.Copy(io.Discard, s)
	return err
}
