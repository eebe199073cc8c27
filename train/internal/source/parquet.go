package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/muster/muster/internal/storage"
)

// parquetExpansion is how many times further than text Parquet may expand, as columns pack far better.
const parquetExpansion = 16

// recoverParquet turns the panics of the libraries on damaged files into errors.
func recoverParquet(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet data is damaged: %v", cause)
	}
}

func damagedParquet(cause string) error { return damaged("Parquet", errors.New(cause)) }

// parquetFile is an open Parquet file, or a temporary copy of one that was compressed as a whole.
type parquetFile struct {
	io.ReaderAt
	io.Closer
	info storage.Info
	// remote says that each read is a request.
	remote bool
	footer *footer
}

func openParquetFile(ctx context.Context, file File) (*parquetFile, error) {
	f, err := openParquetBytes(ctx, file)
	if err != nil {
		return nil, err
	}
	f.footer, err = readFooter(f, file.Path)
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func openParquetBytes(ctx context.Context, file File) (*parquetFile, error) {
	if file.Layout.Compression == "" {
		f, err := openForRanges(ctx, file.Path)
		if err != nil {
			return nil, err
		}
		if err := storage.AwaitEnd(f); err != nil {
			return nil, errors.Join(err, f.Close())
		}
		return &parquetFile{ReaderAt: f, Closer: f, info: f.Info(), remote: !f.CheapToSeek()}, nil
	}
	s, err := unpack(ctx, file.Path, file.Layout.Compression)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	temp, err := storage.TempFile()
	if err != nil {
		return nil, err
	}
	info := s.file.Info()
	info.Size, err = io.Copy(temp, s.Reader)
	if err != nil {
		_ = temp.Close()
		return nil, err
	}
	return &parquetFile{ReaderAt: temp, Closer: temp, info: info}, nil
}

// storedInfo returns the version of the file, or nil if f is a copy of it.
func (f *parquetFile) storedInfo(file File) *storage.Info {
	if file.Layout.Compression != "" {
		return nil
	}
	return &f.info
}

// readAt fills p.
func (f *parquetFile) readAt(p []byte, offset int64) error {
	n, err := f.ReadAt(p, offset)
	if n == len(p) {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return damaged("Parquet", io.ErrUnexpectedEOF)
	}
	return err
}

// columns returns the file's columns with their types, or as version 1 saw them.
func (f *parquetFile) columns(untyped bool) []parquetColumn {
	if untyped {
		return untypedColumns(f.footer.root)
	}
	return typedColumns(f.footer.root)
}

func describeParquet(ctx context.Context, file *File, untyped bool) (err error) {
	defer recoverParquet(&err)
	f, err := openParquetFile(ctx, *file)
	if err != nil {
		return err
	}
	defer f.Close()
	columns := f.columns(untyped)
	if len(columns) == 0 {
		// An empty data frame is written so.
		return ErrEmpty
	}
	for _, group := range f.footer.groups {
		size := RowGroup{Rows: group.rows}
		for _, chunk := range group.chunks {
			size.Bytes += chunk.size
		}
		file.RowGroups = append(file.RowGroups, size)
	}
	for _, column := range columns {
		file.Layout.Columns = append(file.Layout.Columns, column.name)
	}
	if untyped {
		return nil
	}
	if err := f.findBinaryColumns(ctx, columns); err != nil {
		return err
	}
	for _, column := range columns {
		column.typ.Index = slices.Contains(f.footer.indexColumns, column.name)
		file.Layout.Types = append(file.Layout.Types, column.typ)
	}
	return nil
}

// findBinaryColumns looks at the first page of byte arrays that have no annotation, as those may hold text or ids.
// Long values are not looked at: they may never be wanted, and the rule for a single value keeps them apart.
func (f *parquetFile) findBinaryColumns(ctx context.Context, columns []parquetColumn) error {
	first := slices.IndexFunc(f.footer.groups, func(group rowGroup) bool { return group.rows > 0 })
	if first < 0 {
		return nil
	}
	pages := newPageSource(ctx, f, f.footer.groups[first:first+1])
	pages.ranges.budget = 0
	leaves := map[int]*leafReader{}
	for i, column := range columns {
		if column.refusal != "" || !column.kindLeaf().isUnannotatedBytes() {
			continue
		}
		chunk := pages.groups[0].chunks[column.kindLeaf().leaf]
		if chunk.size <= smallestWindow || chunk.size/shortValue <= chunk.entries {
			leaves[i] = pages.openLeaf(column.kindLeaf(), idFormat)
		}
	}
	for i, leaf := range leaves {
		if _, err := leaf.fill(); err != nil {
			return err
		}
		var evidence binaryEvidence
		for code := range int32(leaf.values.count) {
			evidence.add(leaf.values.raw(code + 1))
		}
		columns[i].typ.Kind = evidence.kind()
	}
	return nil
}
