package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
)

// Chunk is some whole records of a file's decoded bytes. It can be parsed without the rest.
type Chunk struct {
	Bytes []byte
	// Lines counts the lines, or the records of a binary format. There are no more rows than that.
	Lines int64
}

// Filled counts the lines that are not blank.
func (c Chunk) Filled(layout *Layout) (lines int64) {
	if !layout.Textual() {
		return c.Lines
	}
	for range filledLines(c.Bytes, layout.Newline, "") {
		lines++
	}
	return lines
}

// OpenBytes returns a file's decoded bytes from an offset on. The caller expects to read up to until, or to the end if that is 0.
func OpenBytes(ctx context.Context, file File, from, until int64) (io.ReadCloser, error) {
	in, err := new(Reader).openBytes(ctx, file, from, until)
	if errors.Is(err, io.EOF) {
		err = errCutShort
	}
	return in, InFile(file.Path, err)
}

// Cutter cuts decoded bytes into chunks. It looks only for where records end, so it parses no row but one that has a quotation mark.
type Cutter struct {
	p      Parser
	record Record
	chunk  []byte
}

// NewCutter returns a cutter of decoded bytes that begin with a record. The file is not Parquet.
func NewCutter(file File, in io.Reader) *Cutter {
	c := &Cutter{}
	c.p.Reset(file, in)
	if held, ok := in.(*bytes.Reader); ok {
		// The parser's own buffer is a hundred times as large as many a file.
		c.p.buf, c.p.eof = make([]byte, held.Len()), true
		_, _ = held.Read(c.p.buf)
	}
	return c
}

// Next returns the next chunk, which ends once it has so many lines or bytes, and is valid until the next call.
// It is empty when no whole record is left. With an error, it has the records before the fault.
func (c *Cutter) Next(lines int64, size int) (Chunk, error) {
	var (
		found int64
		err   error
	)
	c.chunk = c.chunk[:0]
	for found < lines && len(c.chunk) < size {
		var length int
		var spanned int64
		if length, spanned, err = c.measure(); err != nil {
			break
		}
		c.chunk = append(c.chunk, c.p.rest()[:length]...)
		c.p.pos += length
		found += spanned
	}
	if errors.Is(err, io.EOF) || errors.Is(err, errCutShort) {
		err = nil
	}
	return Chunk{c.chunk, found}, InFile(c.p.file.Path, err)
}

// Rest returns what follows the last whole record, once Next has found none. In text that is a line without its end,
// or all from a quotation mark that is not closed.
func (c *Cutter) Rest() Chunk {
	rest := c.p.rest()
	if len(rest) == 0 {
		return Chunk{}
	}
	return Chunk{rest, int64(bytes.Count(rest[:len(rest)-1], []byte{c.p.file.Layout.Newline})) + 1}
}

// Textual reports whether the file's records are lines of text.
func (l *Layout) Textual() bool {
	return l.Format != TFRecord && l.Format != IDX && l.Format != Parquet
}

// measure returns the length and the lines of the next record, which is then in the buffer. An unfinished one gives errCutShort.
func (c *Cutter) measure() (length int, lines int64, err error) {
	p, layout := &c.p, c.p.file.Layout
	if !layout.Textual() {
		length, err = c.measureFrame()
		return length, 1, err
	}
	line, length, err := p.peekLine()
	if err != nil {
		return 0, 0, err
	}
	if length == len(line) {
		return 0, 0, errCutShort
	}
	if layout.LineIsRow() || bytes.IndexByte(line, '"') < 0 {
		return length, 1, nil
	}
	used, err := p.splitAnyQuoting(&c.record, length)
	switch {
	case errors.Is(err, errOpenQuote), err == nil && p.rest()[used-1] != layout.Newline:
		return 0, 0, errCutShort
	case isQuoteError(err), errors.Is(err, errTooWide):
		return length, 1, nil
	case err != nil:
		return 0, 0, err
	}
	return used, int64(bytes.Count(p.rest()[:used], []byte{layout.Newline})), nil
}

func (c *Cutter) measureFrame() (int, error) {
	p := &c.p
	var size uint64
	if p.file.Layout.Format == TFRecord {
		head, err := p.peek(tfHead)
		if err != nil {
			return 0, err
		}
		if !isTFRecord(head) {
			return 0, errors.New("a record's length fails its TFRecord checksum")
		}
		size = min(binary.LittleEndian.Uint64(head), 2*MaxRecord) + tfHead + tfTail
	} else {
		head, err := p.peek(lengthBytes)
		if err != nil {
			return 0, err
		}
		size = uint64(binary.LittleEndian.Uint32(head)) + lengthBytes
	}
	if size > MaxRecord+maxFraming {
		return 0, errTooLong
	}
	_, err := p.peek(int(size))
	return int(size), err
}

// chunkRows are the rows of a chunk. Nothing in them stops the reading, as one stray byte must not end a stream.
type chunkRows struct{ *Parser }

// OpenChunk returns a reader of a chunk that follows so many lines. If last is set, a row of totals at its end is a bad row.
// The reader's only errors are [*RowError] and io.EOF.
func OpenChunk(file File, chunk []byte, linesBefore int64, last bool) *Reader {
	r := newReader(file)
	r.parser.Reset(file.withoutFolders(), nil)
	r.parser.buf, r.parser.eof, r.parser.line, r.parser.whole = chunk, true, linesBefore, last
	r.rows = chunkRows{&r.parser}
	return r
}

func (c chunkRows) Next(r *Record) error {
	err := c.Parser.Next(r)
	data, stuck := errors.AsType[*DataError](err)
	if !stuck {
		return err
	}
	if c.Offset() == r.Offset {
		_, after, _ := bytes.Cut(c.rest(), []byte{c.file.Layout.Newline})
		c.pos = len(c.buf) - len(after)
	}
	return c.badRow(r, errors.Unwrap(data.Err).Error())
}

func (chunkRows) Close() error { return nil }
