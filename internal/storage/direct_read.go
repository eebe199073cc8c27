package storage

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/muster/muster/internal/compute/memory"
)

const readBlock = 2 << 20

var readBlocks = sync.Pool{New: func() any { return (*[readBlock]byte)(memory.Resident(readBlock)) }}

// directReader keeps a long read out of the page cache, where the system allows.
// A restore waits for new memory more than for the disk, and the cache would double what it takes.
type directReader struct {
	file *os.File
	// cached is how much may still go through the cache. It ends on a block's boundary.
	cached int
	block  *[readBlock]byte
	unread []byte
}

func readAround(file *os.File, offset int64) io.ReadCloser {
	return &directReader{file: file, cached: 2*readBlock - int(offset%readBlock)}
}

func (r *directReader) Read(b []byte) (int, error) {
	if r.cached > 0 {
		n, err := r.file.Read(b[:min(len(b), r.cached)])
		r.cached -= n
		return n, err
	}
	if len(r.unread) == 0 {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *directReader) fill() error {
	if r.block == nil {
		r.block = readBlocks.Get().(*[readBlock]byte)
		setDirect(r.file, true)
	}
	n, err := r.file.Read(r.block[:])
	if errors.Is(err, syscall.EINVAL) {
		// The file system took the flag but not the read, or the last read ended within a page.
		setDirect(r.file, false)
		n, err = r.file.Read(r.block[:])
	}
	r.unread = r.block[:n]
	return err
}

func (r *directReader) Close() error {
	if r.block != nil {
		readBlocks.Put(r.block)
	}
	r.block, r.unread = nil, nil
	return r.file.Close()
}
