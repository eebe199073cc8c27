package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing/iotest"

	"github.com/muster/muster/internal/storage"
)

// ErrInjected is the error of an operation that was made to fail.
var ErrInjected = errors.New("no space left on device (injected)")

// Fault is what goes wrong with one operation.
type Fault int

// The faults.
const (
	None Fault = iota
	// Refuse fails an operation before it has any effect.
	Refuse
	// Interrupt fails a file's writer or reader after its first bytes, and refuses other operations.
	Interrupt
	// Unconfirm lets an operation take effect, and then reports an error.
	Unconfirm
	// Tear makes Put store the first half of its file and report success. Other operations go well.
	Tear
)

func (f Fault) String() string {
	return [...]string{"none", "refuse", "interrupt", "unconfirm", "tear"}[f]
}

// Op describes an operation that is about to run.
type Op struct {
	Kind string // The name of storage.Store's method.
	Name string
}

// Faulty is a storage.Store that asks Plan about each operation. Plan may block, to freeze the caller.
type Faulty struct {
	Store storage.Store
	Plan  func(Op) Fault
}

func outcome(fault Fault, operation func() error) error {
	if fault == Refuse || fault == Interrupt {
		return ErrInjected
	}
	if err := operation(); err != nil || fault != Unconfirm {
		return err
	}
	return ErrInjected
}

// Put implements storage.Store.
func (f Faulty) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	switch fault := f.Plan(Op{"Put", name}); fault {
	case Interrupt:
		return f.Store.Put(ctx, name, func(w io.Writer) error { return write(&fillingWriter{w, interruptAfter}) })
	case Tear:
		var whole bytes.Buffer
		if err := write(&whole); err != nil {
			return err
		}
		return storage.Write(ctx, f.Store, name, whole.Bytes()[:whole.Len()/2])
	default:
		return outcome(fault, func() error { return f.Store.Put(ctx, name, write) })
	}
}

// Create implements storage.Store.
func (f Faulty) Create(ctx context.Context, name string, data []byte) error {
	return outcome(f.Plan(Op{"Create", name}), func() error { return f.Store.Create(ctx, name, data) })
}

// Open implements storage.Store.
func (f Faulty) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	fault := f.Plan(Op{"Open", name})
	if fault == Refuse || fault == Unconfirm {
		return nil, ErrInjected
	}
	file, err := f.Store.Open(ctx, name, offset)
	if err != nil || fault != Interrupt {
		return file, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(file, interruptAfter), iotest.ErrReader(ErrInjected)), file}, nil
}

// List implements storage.Store.
func (f Faulty) List(ctx context.Context, folder string) (names []string, err error) {
	err = outcome(f.Plan(Op{"List", folder}), func() error {
		names, err = f.Store.List(ctx, folder)
		return err
	})
	return names, err
}

// Delete implements storage.Store.
func (f Faulty) Delete(ctx context.Context, name string) error {
	return outcome(f.Plan(Op{"Delete", name}), func() error { return f.Store.Delete(ctx, name) })
}

// interruptAfter is past the first line of a server's file, and short of the end of any record.
const interruptAfter = 24

type fillingWriter struct {
	to   io.Writer
	room int
}

func (w *fillingWriter) Write(b []byte) (int, error) {
	n, err := w.to.Write(b[:min(len(b), w.room)])
	w.room -= n
	if err == nil && n < len(b) {
		err = ErrInjected
	}
	return n, err
}
