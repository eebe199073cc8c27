package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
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
	// Info describes the file as it was when it was opened.
	Info() Info
	// CheapToSeek reports whether many small calls of ReadAt cost about as much as reading the file through.
	CheapToSeek() bool
}

type localFile struct {
	*os.File
	info Info
}

func (f localFile) Info() Info      { return f.info }
func (localFile) CheapToSeek() bool { return true }

func fileInfo(info os.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	return Info{Size: info.Size(), Revision: info.ModTime().UnixNano()}, nil
}

// OpenFile opens the file at a location. An object's reads fail once ctx ends.
func OpenFile(ctx context.Context, location string) (File, error) {
	if Remote(location) {
		return openDownload(ctx, Split(location), 0)
	}
	if IsStdin(ctx, location) {
		return openStdin(ctx), nil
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
	if IsStdin(ctx, location) {
		return stdinOf(ctx).info(), nil
	}
	if !Remote(location) {
		return fileInfo(os.Stat(location))
	}
	found, err := head(ctx, "stat", Split(location))
	return found.info(), err
}

// Exists reports whether there is a file at a location. It fails only if S3 gives no answer.
func Exists(ctx context.Context, location string) (bool, error) {
	_, err := Stat(ctx, location)
	if err != nil && Remote(location) && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	return err == nil, nil
}

// Fetch opens a location as a file of this machine: the file itself, or a temporary copy of an object.
// It reports whether the result is a copy, which no other process can change.
func Fetch(ctx context.Context, location string) (file *os.File, copied bool, err error) {
	from, err := OpenFile(ctx, location)
	if err != nil {
		return nil, false, err
	}
	if local, ok := from.(localFile); ok {
		return local.File, false, nil
	}
	defer from.Close()
	if file, err = TempFile(); err != nil {
		return nil, false, err
	}
	if _, err := io.Copy(file, from); err != nil {
		return nil, false, errors.Join(err, file.Close())
	}
	return file, true, nil
}

// Replaced reports whether the location from which a file was opened now holds another file, or another version of it.
func Replaced(ctx context.Context, file File, location string) (bool, error) {
	now, err := Stat(ctx, location)
	local, onDisk := file.(localFile)
	if err != nil || now != file.Info() || !onDisk {
		return now != file.Info(), err
	}
	// Two files on a disk can have the same size and time.
	opened, openedErr := local.Stat()
	named, namedErr := os.Stat(location)
	return !os.SameFile(opened, named), errors.Join(openedErr, namedErr)
}
