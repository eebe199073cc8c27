package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/internal/storage"
)

// stream is decoded bytes and everything that must be closed after them.
type stream struct {
	io.Reader
	// file is the bytes as they are stored.
	file storage.File
	// packed counts what has been read of them.
	packed  *counter
	closers []io.Closer
}

func (s *stream) Close() error {
	var errs []error
	for _, c := range s.closers {
		errs = append(errs, c.Close())
	}
	return errors.Join(errs...)
}

// Open returns the decoded bytes of a file, for a [Parser]. Reads fail once ctx ends.
func Open(ctx context.Context, file File) (io.ReadCloser, error) {
	s, err := unpack(ctx, file.Path, file.Layout.Compression)
	if err != nil {
		return nil, InFile(file.Path, err)
	}
	if compression := file.Layout.Compression; compression != "" {
		s.Reader = &lookahead{packed: s.packed, unpacked: counter{in: s.Reader}, measure: func() error {
			return measure(ctx, file.Path, compression)
		}}
	}
	switch file.Layout.Format {
	case Parquet:
		err = packParquet(ctx, s, file)
	case IDX:
		err = packIDX(ctx, s, file)
	default:
		s.Reader, err = decodeCharset(s.Reader, file.Layout.Charset)
	}
	if err != nil {
		_ = s.Close()
		return nil, InFile(file.Path, err)
	}
	return s, nil
}

// unpack opens a file and undoes its compression.
func unpack(ctx context.Context, path, compression string) (*stream, error) {
	f, err := openStored(ctx, path, 0, 0)
	if err != nil {
		return nil, err
	}
	packed := &counter{in: f}
	s := &stream{Reader: packed, file: f, packed: packed, closers: []io.Closer{f}}
	if err := s.decompress(compression); err != nil {
		_ = s.Close()
		return nil, err
	}
	s.Reader = &guard{ctx: ctx, in: s.Reader, file: f, compression: compression}
	return s, nil
}

// damaged does not wrap its cause, so that an early end is never taken for the end of the data.
func damaged(what string, cause error) error {
	if _, unread := errors.AsType[*fs.PathError](cause); unread || isFault(cause) || errors.Is(cause, errExpansion) {
		return cause
	}
	if errors.Is(cause, zstd.ErrWindowSizeExceeded) || errors.Is(cause, zstd.ErrDecoderSizeExceeded) {
		return errZstdWindow
	}
	return fmt.Errorf("the %s data is damaged or cut short: %s", what, cause.Error())
}

// guard ends reading when its context ends or too much has come.
type guard struct {
	ctx context.Context
	in  io.Reader
	// file is asked for its size at each read, because that of standard input grows.
	file        storage.File
	read        int64
	compression string
}

func (g *guard) Read(p []byte) (int, error) {
	if err := g.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := g.in.Read(p)
	g.read += int64(n)
	if g.read > unpackedLimit(g.file.Info().Size) {
		return 0, errExpansion
	}
	if err != nil && !errors.Is(err, io.EOF) && g.compression != "" {
		err = damaged(g.compression, err)
	}
	return n, err
}
