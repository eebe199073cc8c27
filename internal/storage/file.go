package storage

import (
	"context"
	"io"
	"os"
)

// Info tells one version of a file from another.
type Info struct {
	Size int64
	// Revision is a file's time of change, or a hash of an object's ETag.
	Revision int64
}

// File is a file or an object that is open for reading.
type File interface {
	io.ReadCloser
	io.ReaderAt
	// Info is as of its opening.
	Info() Info
}

type localFile struct {
	*os.File
	info Info
}

func (f localFile) Info() Info { return f.info }

func fileInfo(info os.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	return Info{Size: info.Size(), Revision: info.ModTime().UnixNano()}, nil
}

// OpenFile opens the file at a location. An object's reads fail once ctx ends.
func OpenFile(ctx context.Context, location string) (File, error) {
	if Remote(location) {
		d := &download{ctx: ctx, from: Split(location)}
		if err := d.open(); err != nil {
			return nil, err
		}
		return d, nil
	}
	file, err := os.Open(location)
	if err != nil {
		return nil, err
	}
	info, err := fileInfo(file.Stat())
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return localFile{file, info}, nil
}

// Stat describes the file at a location.
func Stat(ctx context.Context, location string) (Info, error) {
	if !Remote(location) {
		return fileInfo(os.Stat(location))
	}
	found, err := head(ctx, "stat", Split(location))
	return found.info(), err
}
