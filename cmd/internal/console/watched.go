package console

import (
	"io"
	"os"
	"sync"
)

// Watched is an output that remembers its first error, so that those who print need not check each line.
type Watched struct {
	out io.Writer

	mu  sync.Mutex
	err error
}

// Watch returns an output that writes to out. It is a terminal if out is one.
func Watch(out io.Writer) *Watched { return &Watched{out: out} }

func (w *Watched) Write(p []byte) (int, error) {
	n, err := w.out.Write(p)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = err
	}
	return n, err
}

// Err returns the error of the first write that failed, or nil.
func (w *Watched) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// fileBehind returns the file that out writes to, or nil.
func fileBehind(out io.Writer) *os.File {
	if watched, ok := out.(*Watched); ok {
		return fileBehind(watched.out)
	}
	file, _ := out.(*os.File)
	return file
}
