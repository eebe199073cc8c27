package dataset

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/muster/muster/train/internal/source"
)

// store gives random access to the decoded bytes of scanned files. Plain text and TFRecord
// are read where they lie. Any other file is decoded into a temporary file when it is first needed.
type store struct {
	d     *Description
	files []storedFile

	mu     sync.Mutex
	temp   *os.File
	closed bool
}

type storedFile struct {
	// firstRow and base are the rows and the decoded bytes of the files before it.
	firstRow, base int64
	// turn is held to verify or decode the file, and guards what follows.
	turn chan struct{}
	// verified is the last stamp under which the content was right.
	verified Stamp
	decoded  bool
}

func newStore(d *Description) *store {
	s := &store{d: d, files: make([]storedFile, len(d.Files))}
	var rows, base int64
	for i, f := range d.Files {
		s.files[i] = storedFile{firstRow: rows, base: base, turn: make(chan struct{}, 1), verified: f.Stamp}
		rows, base = rows+f.Rows, base+f.Content.Bytes
	}
	return s
}

// open returns the decoded bytes of file i, and a function to call when done with them.
func (s *store) open(ctx context.Context, i int) (io.ReaderAt, func(), error) {
	f := &s.files[i]
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	if s.d.source(i).Layout.Direct() {
		return s.openDirect(ctx, i)
	}
	temp, err := s.tempFile()
	if err == nil && !f.decoded {
		err = s.d.copyVerified(ctx, io.NewOffsetWriter(temp, f.base), i)
	}
	if err != nil {
		return nil, nil, err
	}
	f.decoded = true
	return io.NewSectionReader(temp, f.base, s.d.Files[i].Content.Bytes), func() {}, nil
}

func (s *store) openDirect(ctx context.Context, i int) (io.ReaderAt, func(), error) {
	file, err := os.Open(s.d.Files[i].Path)
	if err != nil {
		return nil, nil, err
	}
	var stamp Stamp
	info, err := file.Stat()
	if err == nil {
		if stamp.add(info); stamp != s.files[i].verified {
			err = s.d.copyVerified(ctx, io.Discard, i)
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	s.files[i].verified = stamp
	return file, func() { _ = file.Close() }, nil
}

func (s *store) tempFile() (_ *os.File, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, os.ErrClosed
	}
	if s.temp == nil {
		s.temp, err = source.TempFile()
	}
	return s.temp, err
}

func (s *store) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	temp := s.temp
	if s.temp, s.closed = nil, true; temp == nil {
		return nil
	}
	return temp.Close()
}
