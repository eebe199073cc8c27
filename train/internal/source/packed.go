package source

import (
	"encoding/binary"
	"errors"
)

// Parquet and IDX files have no rows to seek to, so Open lays them out as packed records:
// a record's length and then each cell's length and bytes. The form is never stored.
const lengthBytes = 4

// openLength reserves room for a length, which closeLength fills in with the size of all that follows.
func openLength(buf []byte) (grown []byte, at int) {
	return append(buf, 0, 0, 0, 0), len(buf)
}

func closeLength(buf []byte, at int) {
	binary.LittleEndian.PutUint32(buf[at:], uint32(len(buf)-at-lengthBytes))
}

var errBadPacked = errors.New("a temporary copy of the file is damaged")

func (p *Parser) nextPacked(r *Record) error {
	p.begin(r)
	head, err := p.peek(lengthBytes)
	if err != nil {
		return err
	}
	size := binary.LittleEndian.Uint32(head)
	if size > MaxRecord+maxFraming-lengthBytes {
		return errTooLong
	}
	if r.Text, err = p.peek(lengthBytes + int(size)); err != nil {
		return err
	}
	p.pos += len(r.Text)
	for at := lengthBytes; at+lengthBytes <= len(r.Text); {
		start := at + lengthBytes
		if at = start + int(binary.LittleEndian.Uint32(r.Text[at:])); at > len(r.Text) {
			return errBadPacked
		}
		r.Cells = append(r.Cells, Span{uint32(start), uint32(at)})
	}
	if len(r.Cells) != len(p.file.Layout.Columns) {
		return errBadPacked
	}
	return nil
}

// generator is a reader of what a function appends, call by call.
type generator struct {
	next func(buf []byte) ([]byte, error)
	buf  []byte
	pos  int
	err  error
}

func (g *generator) Read(p []byte) (int, error) {
	for g.pos == len(g.buf) {
		if g.err != nil {
			return 0, g.err
		}
		g.buf, g.err = g.next(g.buf[:0])
		g.pos = 0
	}
	n := copy(p, g.buf[g.pos:])
	g.pos += n
	return n, nil
}
