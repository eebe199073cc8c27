package storage

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/muster/muster/internal/compute/memory"
)

// A file goes through the page cache up to directFrom, and then straight to the disk in blocks.
const directFrom, directBlock = 32 << 20, 8 << 20

// writeAround keeps a large file out of the page cache, where the system allows.
// Filling the cache would take the processor from training, and memory from its data.
func writeAround(file *os.File, write func(io.Writer) error) error {
	w := &directWriter{file: file, cached: directFrom}
	if err := write(w); err != nil || len(w.block) == 0 {
		return err
	}
	// The last block is not whole.
	setDirect(file, false)
	return w.flush()
}

type directWriter struct {
	file *os.File
	// cached is how much may still go through the cache.
	cached int
	block  []byte
}

func (w *directWriter) Write(b []byte) (written int, err error) {
	if w.cached > 0 {
		written, err = w.file.Write(b[:min(len(b), w.cached)])
		w.cached -= written
	}
	for err == nil && written < len(b) {
		if w.block == nil {
			// Go starts so large a buffer on a page, as direct writes need.
			w.block = memory.Resident(directBlock)[:0]
			setDirect(w.file, true)
		}
		n := min(len(b)-written, directBlock-len(w.block))
		w.block, written = append(w.block, b[written:written+n]...), written+n
		if len(w.block) == directBlock {
			err = w.flush()
		}
	}
	return written, err
}

func (w *directWriter) flush() error {
	n, err := w.file.Write(w.block)
	if errors.Is(err, syscall.EINVAL) {
		// The file system took the flag, but not the write.
		setDirect(w.file, false)
		_, err = w.file.Write(w.block[n:])
	}
	w.block = w.block[:0]
	return err
}
