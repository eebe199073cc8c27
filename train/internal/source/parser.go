package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

var errTooLong = fmt.Errorf("a line or record is longer than the limit of %d MiB", MaxRecord>>20)

var errCutShort = errors.New("the file is cut short")

// Parser cuts a file's decoded bytes into records. The zero value is ready for [Parser.Reset].
type Parser struct {
	file File
	in   io.Reader
	// buf[pos:] is read and not yet parsed, and buf[0] is at offset base.
	buf  []byte
	pos  int
	base int64
	eof  bool
	line int64
	// end is the offset at which no record starts any more, or 0 for none.
	end int64

	// whole says that the end of the input is the end of the file.
	whole bool
	// keepBlank says that a line of only delimiters is a row.
	keepBlank bool
	// sawTotal says that "Total" is an ordinary value of the first column.
	sawTotal bool
	// skim is how many cells are needed, or 0 for all.
	skim    int
	example exampleDecoder
	json    *jsonRows
}

// Reset makes p read a part of a file, starting at a record. Offsets and lines count from there.
func (p *Parser) Reset(file File, in io.Reader) {
	if p.file.Layout != file.Layout {
		p.example = exampleDecoder{}
	}
	*p = Parser{file: file, in: in, buf: p.buf[:0], example: p.example}
}

// resetSplit makes p read the rows of a split, given the file's decoded bytes from an offset to its end.
func (p *Parser) resetSplit(file File, in io.Reader, from int64, split Split) error {
	p.Reset(file, in)
	p.whole, p.sawTotal, p.base, p.end = true, split.SawTotal, max(split.Start, file.Layout.Start), split.End
	if split.Start <= file.Layout.Start {
		p.line = file.Layout.StartLine
	}
	_, err := io.CopyN(io.Discard, in, p.base-from)
	if errors.Is(err, io.EOF) {
		err = errCutShort
	}
	return InFile(file.Path, err)
}

// ended reports whether the next record would start past the end of the split.
func (p *Parser) ended() bool { return p.end > 0 && p.Offset() >= p.end }

// KeepBlankRows makes a line of only delimiters a row, until the next reset.
func (p *Parser) KeepBlankRows() { p.keepBlank = true }

// Offset returns how far p has parsed.
func (p *Parser) Offset() int64 { return p.base + int64(p.pos) }

// Next reads a record. It returns io.EOF at the end, a [*RowError] for a row that
// it has stepped over, and a [*DataError] when it cannot go on.
func (p *Parser) Next(r *Record) error {
	var err error
	switch p.file.Layout.Format {
	case Delimited:
		err = p.nextRow(r)
	case LibSVM, LibFFM:
		err = p.nextSparse(r)
	case JSONL:
		err = p.nextJSON(r)
	case TFRecord:
		err = p.nextExample(r)
	default:
		err = p.nextPacked(r)
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) {
		// The record that was begun does not exist.
		p.line = r.Line - 1
		return err
	}
	if _, bad := errors.AsType[*RowError](err); bad {
		return err
	}
	return InFile(p.file.Path, atRecord(r, err))
}

func atRecord(r *Record, err error) error { return fmt.Errorf("at line or record %d: %w", r.Line, err) }

// begin notes where the next record starts.
func (p *Parser) begin(r *Record) {
	r.reset()
	p.line++
	r.Offset, r.Line = p.Offset(), p.line
}

func (p *Parser) badRow(r *Record, cause string) error {
	return &RowError{Path: p.file.Path, Line: r.Line, Cause: cause}
}

// rest returns the bytes that are read and not yet parsed.
func (p *Parser) rest() []byte { return p.buf[p.pos:] }

// fill reads more, or sets p.eof. It moves the unparsed bytes, so slices of the buffer go stale.
func (p *Parser) fill() error {
	const smallest = 128 << 10
	if p.in == nil {
		return errPastBlock
	}
	rest := p.rest()
	if len(rest) > MaxRecord+maxFraming {
		return errTooLong
	}
	if len(rest) >= cap(p.buf)/2 {
		p.buf = make([]byte, max(2*cap(p.buf), smallest))
	}
	p.base += int64(p.pos)
	p.buf, p.pos = append(p.buf[:0], rest...), 0
	// Reading at least as much as is held keeps the search of a long record linear.
	want, most := min(2*len(rest)+1, cap(p.buf)), int64(cap(p.buf))
	if p.end > 0 {
		// Splits are short, so a whole buffer past the end of each would add up to half the data again.
		most = min(max(p.end+pastEnd-p.base, int64(want+pastEnd/2)), most)
	}
	for len(p.buf) < want && !p.eof {
		n, err := p.in.Read(p.buf[len(p.buf):most])
		p.buf = p.buf[:len(p.buf)+n]
		if p.eof = errors.Is(err, io.EOF); err != nil && !p.eof {
			return err
		}
	}
	return nil
}

// peekLine returns the next line without its end, and its full length.
func (p *Parser) peekLine() (line []byte, length int, err error) {
	if p.ended() {
		return nil, 0, io.EOF
	}
	for {
		rest := p.rest()
		end := bytes.IndexByte(rest, p.file.Layout.Newline)
		switch {
		case end > MaxRecord && tooLong(rest[:end]), end < 0 && tooLong(rest):
			return nil, 0, errTooLong
		case end >= 0:
			return rest[:end], end + 1, nil
		case p.eof && len(rest) == 0:
			return nil, 0, io.EOF
		case p.eof:
			return rest, len(rest), nil
		}
		if err := p.fill(); err != nil {
			return nil, 0, err
		}
	}
}

// tooLong reports whether a line or a row is past the limit. Its line end does not count.
func tooLong(line []byte) bool {
	return len(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))) > MaxRecord
}

// skipBlankLines steps over the lines in the buffer that hold only spaces and control characters, and if so asked delimiters.
// It is many times faster than parsing them, which counts in a file that holds little else.
func (p *Parser) skipBlankLines(delimiters bool) {
	newline, delimiter, start := p.file.Layout.Newline, p.file.Layout.Delimiter, p.pos
	for i, b := range p.rest() {
		switch next := start + i + 1; {
		case next-p.pos > MaxColumns, p.ended():
			// The parser judges a line that may be past a limit.
			return
		case b == newline:
			p.pos = next
			p.line++
		case b == delimiter && !delimiters, b != delimiter && b > ' ':
			return
		}
	}
}

// peek returns the next n bytes, or io.EOF if nothing at all is left.
func (p *Parser) peek(n int) ([]byte, error) {
	if p.ended() {
		return nil, io.EOF
	}
	for len(p.rest()) < n {
		if p.eof && len(p.rest()) == 0 {
			return nil, io.EOF
		} else if p.eof {
			return nil, errCutShort
		}
		if err := p.fill(); err != nil {
			return nil, err
		}
	}
	return p.rest()[:n], nil
}
