package storage

import (
	"context"
	"io"
)

// Until returns a store whose operations are all cancelled when life ends, whatever their own contexts say. A procedure that ignores
// cancellation can so still stop waiting for an outage when its process is ending.
func Until(life context.Context, s Store) Store { return boundedStore{life, s} }

type boundedStore struct {
	life  context.Context
	store Store
}

func (m boundedStore) within(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(m.life, cancel)
	return ctx, func() { stop(); cancel() }
}

func (m boundedStore) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	ctx, done := m.within(ctx)
	defer done()
	return m.store.Put(ctx, name, write)
}

func (m boundedStore) Create(ctx context.Context, name string, data []byte) error {
	ctx, done := m.within(ctx)
	defer done()
	return m.store.Create(ctx, name, data)
}

func (m boundedStore) List(ctx context.Context, folder string) ([]string, error) {
	ctx, done := m.within(ctx)
	defer done()
	return m.store.List(ctx, folder)
}

func (m boundedStore) Delete(ctx context.Context, name string) error {
	ctx, done := m.within(ctx)
	defer done()
	return m.store.Delete(ctx, name)
}

func (m boundedStore) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	ctx, done := m.within(ctx)
	file, err := m.store.Open(ctx, name, offset)
	if err != nil {
		done()
		return nil, err
	}
	return boundedFile{file, done}, nil
}

type boundedFile struct {
	io.ReadCloser
	done func()
}

func (f boundedFile) Close() error {
	defer f.done()
	return f.ReadCloser.Close()
}
