package spool

import (
	"cmp"
	"io"
	"runtime"
)

// Spool is bytes that are written once, and can be read after Finish. It is not safe for concurrent use.
// One that is dropped without Close gives up its part of the file at a later garbage collection.
type Spool struct {
	// memory holds the content, or for a file what has yet to be written.
	memory []byte

	space Space
	// file is nil for a Spool in memory.
	file    *chain
	written int
	// err is the first error, after which nothing is written.
	err error
}

// InMemory returns an empty Spool that uses a buffer's capacity.
func InMemory(buffer []byte) *Spool { return &Spool{memory: buffer[:0]} }

// OnDisk returns an empty Spool in the Space's file. If that cannot be made, Finish says so.
func (s Space) OnDisk() *Spool {
	spool := &Spool{space: s, file: &chain{blockFile: cmp.Or(s.file, &blockFile{})}}
	runtime.AddCleanup(spool, (*chain).release, spool.file)
	return spool
}

// Len returns the number of bytes that have been added.
func (s *Spool) Len() int { return s.written + len(s.memory) }

// Add appends bytes. Finish reports any error.
func (s *Spool) Add(data []byte) {
	for s.file != nil && s.err == nil && len(s.memory)+len(data) >= blockBytes {
		n := blockBytes - len(s.memory)
		s.memory, data = append(s.memory, data[:n]...), data[n:]
		s.flush()
	}
	if s.err == nil {
		s.memory = append(s.memory, data...)
	}
}

// Write is Add as an io.Writer.
func (s *Spool) Write(data []byte) (int, error) {
	s.Add(data)
	if s.err != nil {
		return 0, s.err
	}
	return len(data), nil
}

// AddSpool appends all of a finished Spool. Finish reports any error of either.
func (s *Spool) AddSpool(other *Spool) {
	if _, err := other.WriteTo(s); s.err == nil {
		s.err = err
	}
}

// flush writes the buffer as the next block.
func (s *Spool) flush() {
	if len(s.memory) == 0 {
		return
	}
	// The folder may be a file system in memory.
	if refusal := s.space.Borrow(len(s.memory), "a copy of the weights cannot be written"); refusal != nil {
		s.err = refusal
		return
	}
	if err := s.file.write(s.space, s.memory); err != nil {
		s.err = s.space.explain(err)
		return
	}
	s.written += len(s.memory)
	s.memory = s.memory[:0]
}

// Finish ends the writing, and returns its first error. A Spool that has failed needs no Close.
func (s *Spool) Finish() error {
	if s.file != nil && s.err == nil {
		s.flush()
		s.memory = nil
	}
	if s.err != nil {
		s.Close()
	}
	return s.err
}

// Read fills a slice from an offset. The Spool must have that many bytes.
func (s *Spool) Read(into []byte, offset int) error {
	if s.file == nil {
		copy(into, s.memory[offset:offset+len(into)])
		return nil
	}
	// The cleanup must not hand the blocks to another Spool during the read.
	defer runtime.KeepAlive(s)
	if err := s.file.read(into, offset); err != nil {
		return s.space.explain(err)
	}
	return nil
}

// WriteTo implements io.WriterTo. Content in memory goes in one write, with no copy.
func (s *Spool) WriteTo(w io.Writer) (int64, error) {
	if s.file == nil {
		n, err := w.Write(s.memory)
		return int64(n), err
	}
	var done int
	for piece := make([]byte, min(blockBytes, s.written)); done < s.written; done += len(piece) {
		piece = piece[:min(len(piece), s.written-done)]
		if err := s.Read(piece, done); err != nil {
			return int64(done), err
		}
		if n, err := w.Write(piece); err != nil {
			return int64(done + n), err
		}
	}
	return int64(done), nil
}

// Reuse empties a Spool in memory, and reports whether it now has room there for that many bytes.
func (s *Spool) Reuse(bytes int) bool {
	s.memory = s.memory[:0]
	return s.file == nil && bytes <= cap(s.memory)
}

// Close frees the content. It does nothing to a nil Spool.
func (s *Spool) Close() {
	if s == nil {
		return
	}
	if s.file != nil {
		s.file.release()
	}
	*s = Spool{err: s.err}
}
