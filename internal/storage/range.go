package storage

import (
	"context"
	"errors"
	"io"
)

// OpenAt opens a file to be read from an offset on. On S3 it asks only for the bytes before until, and for the rest once a read needs it.
// An until of 0 stands for the end.
func OpenAt(ctx context.Context, location string, offset, until int64) (File, error) {
	if Remote(location) {
		return (&download{ctx: ctx, from: Split(location), offset: offset, until: until}).open()
	}
	file, err := OpenFile(ctx, location)
	if err != nil {
		return nil, err
	}
	if _, err := file.(io.Seeker).Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
