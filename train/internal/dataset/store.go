package dataset

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage"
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
	// firstRow and base count the rows and the decoded bytes of all the files before this one.
	firstRow, base int64
	// remote is set for a file on S3, where each read is a request, so that reads are batched and checks are sampled.
	remote bool
	// lock is held to verify or decode the file, and guards the fields below. It is a channel so that a wait for it can be cancelled.
	lock chan struct{}
	// verified is the last stamp under which the content was right.
	verified Stamp
	decoded  bool
	// pages is set for a plain file on S3, if the data is small.
	pages []page
}

func newStore(d *Description) *store {
	s := &store{d: d, files: make([]storedFile, len(d.Files))}
	var rows, base int64
	for i, f := range d.Files {
		s.files[i] = storedFile{firstRow: rows, base: base, lock: make(chan struct{}, 1), verified: f.Stamp}
		s.files[i].remote = storage.Remote(f.Path)
		rows, base = rows+f.Rows, base+f.Content.Bytes
	}
	for i, f := range d.Files {
		if s.ranged(i) && base <= pagedUpTo {
			s.files[i].pages = make([]page, f.Content.Bytes/pageBytes+1)
		}
	}
	return s
}

// ranged reports whether file i is read from S3 in ranges.
func (s *store) ranged(i int) bool {
	return s.files[i].remote && s.d.source(i).Layout.Direct()
}

func (s *store) withLock(ctx context.Context, i int, act func(*storedFile) error) error {
	f := &s.files[i]
	select {
	case f.lock <- struct{}{}:
		defer func() { <-f.lock }()
		return act(f)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// verify checks the content of file i if its stamp has changed. The caller holds the file's lock.
func (s *store) verify(ctx context.Context, i int) error {
	stamp, err := stampOf(ctx, s.d.source(i))
	if err == nil && stamp != s.files[i].verified {
		err = s.d.copyVerified(ctx, io.Discard, i)
	}
	if err == nil {
		s.files[i].verified = stamp
	}
	return err
}

// verifyAll verifies every file on a disk. Of the files on S3 it verifies about the given number, evenly spread.
func (s *store) verifyAll(ctx context.Context, objects int) error {
	group, asked := errgroup.WithContext(ctx)
	group.SetLimit(maxLanes)
	every := (len(s.files) + objects - 1) / objects
	for i := range s.files {
		if (i%every == 0 || !s.files[i].remote) && asked.Err() == nil {
			group.Go(func() error { return s.withLock(asked, i, func(*storedFile) error { return s.verify(asked, i) }) })
		}
	}
	err := group.Wait()
	return cmp.Or(ctx.Err(), err)
}

// open returns the decoded bytes of file i, and a function to call when done with them.
func (s *store) open(ctx context.Context, i int) (bytes io.ReaderAt, release func(), err error) {
	if s.ranged(i) {
		return object{s, ctx, i}, func() {}, nil
	}
	err = s.withLock(ctx, i, func(*storedFile) (err error) {
		bytes, release, err = s.openOnDisk(ctx, i)
		return err
	})
	return bytes, release, err
}

func (s *store) openOnDisk(ctx context.Context, i int) (io.ReaderAt, func(), error) {
	f := &s.files[i]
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
	file, err := storage.OpenFile(ctx, s.d.Files[i].Path)
	if err != nil {
		return nil, nil, err
	}
	var stamp Stamp
	stamp.add(file.Info())
	if stamp != s.files[i].verified {
		err = s.d.copyVerified(ctx, io.Discard, i)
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
		s.temp, err = storage.TempFile()
	}
	return s.temp, err
}

func (s *store) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	temp := s.temp
	s.temp, s.closed = nil, true
	if temp == nil {
		return nil
	}
	return temp.Close()
}
