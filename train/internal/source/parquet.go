package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/storage"
)

// parquetBatch is how many rows are read from the library at once.
const parquetBatch = 128

// recoverParquet turns the library's panics on damaged files into errors.
func recoverParquet(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet data is damaged: %v", cause)
	}
}

// openParquet reads the footer of the file behind s, or of a temporary copy of what s yields.
func openParquet(s *stream, copied bool) (_ *parquet.File, err error) {
	defer recoverParquet(&err)
	var from io.ReaderAt = s.file
	size := s.file.Info().Size
	if copied {
		temp, err := storage.TempFile()
		if err != nil {
			return nil, err
		}
		from, s.closers = temp, append(s.closers, temp)
		if size, err = io.Copy(temp, s.Reader); err != nil {
			return nil, err
		}
	}
	opened, err := parquet.OpenFile(from, size, parquet.SkipBloomFilters(true), parquet.SkipPageIndex(true))
	if err != nil {
		return nil, damaged("Parquet", err)
	}
	return opened, nil
}

// leaf is a Parquet column that holds values.
type leaf struct {
	name   string
	format valueFormatter
	// fractional says that the column's type is one of numbers with a decimal mark.
	fractional bool
}

// findLeaves names nested columns by their paths, less the levels that Parquet wraps around a list's items.
func findLeaves(leaves []leaf, column *parquet.Column, path []string) []leaf {
	if column.Leaf() {
		return append(leaves, leaf{strings.Join(path, "."), formatterOf(column.Type()), isFractional(column.Type())})
	}
	children := column.Columns()
	for _, child := range children {
		childPath := path[:len(path):len(path)]
		if wrapper := len(path) > 0 && len(children) == 1 && (child.Repeated() || column.Repeated()); !wrapper {
			childPath = append(childPath, child.Name())
		}
		leaves = findLeaves(leaves, child, childPath)
	}
	return leaves
}

func describeParquet(ctx context.Context, file *File) (err error) {
	defer recoverParquet(&err)
	s, err := unpack(ctx, file.Path, file.Layout.Compression)
	if err != nil {
		return err
	}
	defer s.Close()
	opened, err := openParquet(s, file.Layout.Compression != "")
	if err != nil {
		return err
	}
	for _, l := range findLeaves(nil, opened.Root(), nil) {
		file.Layout.Columns = append(file.Layout.Columns, strings.ToValidUTF8(l.name, "?"))
	}
	if len(file.Layout.Columns) > MaxColumns {
		return errTooWide
	}
	return nil
}

// packParquet makes s yield the file's rows.
func packParquet(ctx context.Context, s *stream, file File) (err error) {
	defer recoverParquet(&err)
	// Every column is needed, so one download of the file beats a request for each page.
	opened, err := openParquet(s, file.Layout.Compression != "" || !s.file.CheapToSeek())
	if err != nil {
		return err
	}
	rows := &parquetRows{groups: opened.RowGroups(), leaves: findLeaves(nil, opened.Root(), nil), batch: make([]parquet.Row, parquetBatch)}
	for i, l := range rows.leaves {
		if l.fractional && file.Layout.Decimal == Comma {
			rows.leaves[i].format = l.format.withCommas
		}
	}
	s.closers = append(s.closers, rows)
	// Columns pack far better than text does, so they may expand further.
	limit := unpackedLimit(opened.Size()) * 16
	if emptyRow := int64(1+len(rows.leaves)) * lengthBytes; opened.NumRows() > limit/emptyRow {
		return errExpansion
	}
	s.Reader = &guard{ctx: ctx, in: &generator{next: rows.pack}, left: limit}
	return nil
}

// parquetRows walks the row groups in turn, holding a page of each column at a time.
type parquetRows struct {
	groups []parquet.RowGroup
	leaves []leaf
	batch  []parquet.Row
	rows   parquet.Rows
	// left counts the rows of the open group that have not been read yet.
	left int64
}

func (p *parquetRows) Close() (err error) {
	defer recoverParquet(&err)
	if rows := p.rows; rows != nil {
		p.rows = nil
		return rows.Close()
	}
	return nil
}

func (p *parquetRows) pack(buf []byte) (_ []byte, err error) {
	defer recoverParquet(&err)
	if p.rows == nil {
		if len(p.groups) == 0 {
			return buf, io.EOF
		}
		p.rows, p.left, p.groups = p.groups[0].Rows(), p.groups[0].NumRows(), p.groups[1:]
	}
	n, err := p.rows.ReadRows(p.batch)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, damaged("Parquet", err)
	}
	for _, row := range p.batch[:n] {
		if buf, err = p.packRow(buf, row); err != nil {
			return nil, err
		}
	}
	p.left -= int64(n)
	if n > 0 {
		return buf, nil
	}
	if p.left != 0 {
		return nil, errors.New("the Parquet data is damaged: a row group does not have the rows that it claims")
	}
	return buf, p.Close()
}

// packRow relies on a row's values coming column by column, with at least a null for each.
func (p *parquetRows) packRow(buf []byte, row parquet.Row) ([]byte, error) {
	buf, record := openLength(buf)
	for column, l := range p.leaves {
		var cell int
		buf, cell = openLength(buf)
		if len(row) == 0 || row[0].Column() != column {
			return nil, fmt.Errorf("the Parquet data is damaged: column %s ends early", Quote(l.name))
		}
		start := len(buf)
		for ; len(row) > 0 && row[0].Column() == column; row = row[1:] {
			if !row[0].IsNull() {
				buf = append(l.format(buf, row[0]), ItemSeparator)
			}
			// The lengths and the last separator are not the record's own bytes.
			if len(buf)-record-(column+2)*lengthBytes-1 > MaxRecord {
				return nil, errTooLong
			}
		}
		s := trim(buf[start:], 0, len(buf)-start)
		buf = append(buf[:start], buf[start:][s.Start:s.End]...)
		closeLength(buf, cell)
	}
	closeLength(buf, record)
	return buf, nil
}
