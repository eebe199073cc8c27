// Package storage is the one way in and out of a job's folder, and the way to data files, on a disk or on S3. Its operations serve both
// kinds of location: [Store] for a job's folder, [OpenFile] for one file, and [Draft] for files that change together. They ask no more
// than an object store gives, and tests can make any of a Store's fail.
package storage

import (
	"context"
	"io"
)

// Store holds files under slash-separated names. A missing file is fs.ErrNotExist.
type Store interface {
	// Put stores what write produces, replacing any file of that name. The
	// file appears whole or not at all, and is durable when Put returns.
	Put(ctx context.Context, name string, write func(io.Writer) error) error
	// Create is Put for a name that must be new. Otherwise it returns fs.ErrExist.
	Create(ctx context.Context, name string, data []byte) error
	// Open reads a file from an offset.
	Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	// List returns the sorted names of all files under a folder, which may be absent.
	List(ctx context.Context, folder string) ([]string, error)
	// Delete removes a file, if it is there.
	Delete(ctx context.Context, name string) error
}

// Open returns the store at a location: a folder, or an s3:// URL. What is wrong with it shows at its first use.
func Open(location string) Store {
	if Remote(location) {
		return s3Store{Split(location)}
	}
	return Dir(location)
}

// Write stores data under a name.
func Write(ctx context.Context, s Store, name string, data []byte) error {
	return s.Put(ctx, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Read returns a whole file.
func Read(ctx context.Context, s Store, name string) ([]byte, error) {
	r, err := s.Open(ctx, name, 0)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}
