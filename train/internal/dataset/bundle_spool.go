package dataset

import (
	"os"
	"sync"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/storage"
)

// flushBytes is how much a spool gathers for one write to its file.
const flushBytes = 256 << 10

// spool holds the packed rows of a bundle: in memory while they are within a limit, and otherwise in a temporary file.
type spool struct {
	// pending holds the bytes that are not in the file. Rows are appended to it directly.
	pending []byte
	limit   int
	file    *os.File
	written int64
}

// spareBuffers saves the kernel from handing out fresh pages for each bundle.
var spareBuffers = sync.Pool{New: func() any { return new([]byte) }}

// newSpool returns a spool for about the given number of bytes.
func newSpool(estimate int64, limit int) *spool {
	size := int(estimate)
	if estimate > int64(limit) {
		limit, size = min(limit, flushBytes), 2*flushBytes
	}
	spare, _ := spareBuffers.Get().(*[]byte)
	pending := compute.Resize(*spare, size)
	if size > cap(*spare) {
		// Rows are written and read all over the buffer, so with small pages nearly each would miss the page tables.
		memory.PreferHugePages(pending)
	}
	return &spool{pending: pending[:0], limit: limit}
}

func (s *spool) size() int64 { return s.written + int64(len(s.pending)) }

// spill moves the pending bytes to the file if they are past the limit. It is called between blocks, so no block lies in both places.
func (s *spool) spill() (err error) {
	if len(s.pending) <= s.limit {
		return nil
	}
	if s.file == nil {
		if s.file, err = storage.TempFile(); err != nil {
			return err
		}
	}
	if _, err := s.file.Write(s.pending); err != nil {
		return storage.BlameMachine(err)
	}
	s.written += int64(len(s.pending))
	s.pending, s.limit = s.pending[:0], min(s.limit, flushBytes)
	return nil
}

// block returns the bytes from start up to end. It reads into scratch if they are in the file.
func (s *spool) block(start, end int64, scratch *[]byte) ([]byte, error) {
	if start >= s.written {
		return s.pending[start-s.written : end-s.written], nil
	}
	*scratch = compute.Resize(*scratch, int(end-start))
	_, err := s.file.ReadAt(*scratch, start)
	return *scratch, storage.BlameMachine(err)
}

func (s *spool) close() {
	spareBuffers.Put(new(s.pending))
	if s.file != nil {
		// The file has no name and will not be read again, so a failure to close it loses nothing.
		_ = s.file.Close()
	}
	*s = spool{}
}
