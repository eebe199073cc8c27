package storage

import (
	"context"
	"errors"
	"io"
	"os"
)

// Stdin is the location of standard input, within a context from [WithStdin]. Unlike a file that was found, it is not absolute.
const Stdin = "standard input"

type stdinKey struct{}

// WithStdin reads standard input to its end, and returns a context within which it can be opened at [Stdin] any number of times.
// It keeps the bytes in a [TempFile], which is freed by release or by the end of the process.
func WithStdin(ctx context.Context, in io.Reader) (_ context.Context, release func() error, err error) {
	file, err := TempFile()
	if err != nil {
		return nil, nil, err
	}
	size, err := io.Copy(file, in)
	if err != nil {
		return nil, nil, errors.Join(BlameMachine(err), file.Close())
	}
	return context.WithValue(ctx, stdinKey{}, stdinCopy{file, size}), file.Close, nil
}

type stdinCopy struct {
	file *os.File
	size int64
}

// IsStdin reports whether a location is standard input.
func IsStdin(ctx context.Context, location string) bool {
	return location == Stdin && ctx.Value(stdinKey{}) != nil
}

func openStdin(ctx context.Context) stdinFile {
	copied, _ := ctx.Value(stdinKey{}).(stdinCopy)
	return stdinFile{io.NewSectionReader(copied.file, 0, copied.size)}
}

// stdinFile reads the copy at an offset of its own.
type stdinFile struct{ *io.SectionReader }

func (f stdinFile) Info() Info      { return Info{Size: f.Size()} }
func (stdinFile) CheapToSeek() bool { return true }
func (stdinFile) Close() error      { return nil }
