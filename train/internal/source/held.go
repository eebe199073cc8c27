package source

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"

	"github.com/muster/muster/internal/storage"
)

// heldKey is the key under which a context has the bytes of the file at a path.
type heldKey string

// Hold returns a context within which this package reads data in place of the file at a path.
// Every reading then sees the same bytes, whatever happens to the file, and none costs a request.
func Hold(ctx context.Context, path string, data []byte) context.Context {
	return context.WithValue(ctx, heldKey(path), data)
}

func heldAt(ctx context.Context, path string) ([]byte, bool) {
	data, ok := ctx.Value(heldKey(path)).([]byte)
	return data, ok
}

// heldFile is a [storage.File] in memory.
type heldFile struct {
	*bytes.Reader
	revision int64
}

func (f heldFile) Info() storage.Info { return storage.Info{Size: f.Size(), Revision: f.revision} }
func (heldFile) CheapToSeek() bool    { return true }
func (heldFile) Close() error         { return nil }

// openStored is [storage.OpenAt] for a file that may be held.
func openStored(ctx context.Context, path string, offset, until int64) (storage.File, error) {
	data, held := heldAt(ctx, path)
	switch {
	case held:
		f := heldFile{Reader: bytes.NewReader(data)}
		_, err := f.Seek(offset, io.SeekStart)
		return f, err
	case offset == 0 && until == 0:
		return storage.OpenFile(ctx, path)
	}
	return storage.OpenAt(ctx, path, offset, until)
}

// openForRanges is [storage.OpenForRanges] for a file that may be held. Footers are cached by revision, so a held file gets one.
func openForRanges(ctx context.Context, path string) (storage.File, error) {
	if data, held := heldAt(ctx, path); held {
		return heldFile{bytes.NewReader(data), int64(crc32.ChecksumIEEE(data))}, nil
	}
	return storage.OpenForRanges(ctx, path)
}
