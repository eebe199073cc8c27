package source

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
)

// nextRow reads a row of the table, passing over empty rows and repeats of the header.
func (p *Parser) nextRow(r *Record) error {
	width := len(p.file.Layout.Columns)
	if p.skim > 0 && p.skim < width && p.skimRow(r) {
		return nil
	}
	for {
		if err := p.nextCells(r); err != nil {
			return err
		}
		if r.blank() && (!p.keepBlank || len(r.Cells) <= 1) || p.isHeader(r) {
			p.skipBlankRows()
			continue
		}
		for last := len(r.Cells) - 1; last >= width && len(r.Cell(last)) == 0; last-- {
			r.Cells = r.Cells[:last]
		}
		if len(r.Cells) != width {
			return p.badRow(r, fmt.Sprintf("the row has %d cells, but the table has %d columns", len(r.Cells), width))
		}
		if p.file.Layout.RecBole {
			r.splitSequences(p.file.Layout)
		}
		if !p.sawTotal && isTotal(r.Cell(0)) {
			return p.checkTotal(r)
		}
		return nil
	}
}

func (p *Parser) skipBlankRows() {
	p.skipBlankLines(!p.keepBlank && p.file.Layout.Delimiter != DoubleColon)
}

func (p *Parser) isHeader(r *Record) bool {
	layout := p.file.Layout
	if !layout.Header || len(r.Cells) < len(layout.Columns) {
		return false
	}
	for i, name := range layout.Columns {
		if string(r.Cell(i)) != name && (!layout.RecBole || !isTypedName(r.Cell(i), name)) {
			return false
		}
	}
	// Columns called 0, 1, 2 could be a row of data.
	return !AllDigits(r.Cell(0))
}

func isTotal(cell []byte) bool {
	return EqualFold(cell, "total") || EqualFold(cell, "totals") || EqualFold(cell, "grand total")
}

// checkTotal refuses a last row that sums up the others.
func (p *Parser) checkTotal(r *Record) error {
	p.sawTotal = true
	if !p.whole {
		return nil
	}
	r.own = append(r.own[:0], r.Text...)
	r.Text = r.own
	const lookAhead = 4 << 10
	for len(p.rest()) < lookAhead && !p.eof {
		if err := p.fill(); err != nil {
			return err
		}
	}
	filled := func(c rune) bool { return c > ' ' && c != rune(p.file.Layout.Delimiter) }
	if bytes.ContainsFunc(p.rest()[:min(len(p.rest()), lookAhead)], filled) {
		return nil
	}
	return p.badRow(r, "the last row holds totals, not an example")
}

// nextCells reads a row of any width.
func (p *Parser) nextCells(r *Record) error {
	layout := p.file.Layout
	if layout.LineIsRow() {
		line, err := p.nextLine(r)
		if err != nil {
			return err
		} else if layout.Hive {
			return splitHive(r, line, layout)
		}
		return splitLiteral(r, line, layout.Delimiter)
	}
	p.begin(r)
	line, length, err := p.peekLine()
	if err != nil {
		return err
	}
	if layout.Delimiter != ' ' && !startsAsUTF16(line, layout.Delimiter) && splitPlain(r, line, layout.Delimiter) {
		p.pos += length
		return nil
	}
	if err := checkText(line, layout); err != nil {
		return err
	}
	return p.nextQuoted(r, length)
}

// nextQuoted reads a row that may have quotation marks, given the length of its first line.
func (p *Parser) nextQuoted(r *Record, length int) error {
	layout := p.file.Layout
	used, err := p.splitAnyQuoting(r, length)
	if err == nil {
		row := p.rest()[:used]
		p.line += int64(bytes.Count(row[:used-1], []byte{layout.Newline}))
		p.pos += used
		return checkText(row[length:], layout)
	} else if !isQuoteError(err) {
		return err
	}
	line := p.rest()[:length]
	p.pos += length
	if layout.Delimiter == '\t' && !errors.Is(err, errSwallowed) { // much TSV is written with no quoting at all
		return splitLiteral(r, line, layout.Delimiter)
	}
	return p.badRow(r, err.Error())
}

// splitAnyQuoting is [Parser.splitRow] in the way of quoting that suits the row.
func (p *Parser) splitAnyQuoting(r *Record, length int) (int, error) {
	used, err := p.splitRow(r, length, func(r *Record) (int, error) { return p.splitQuoted(r, p.file.Layout.Backslashes) })
	if errors.Is(err, errBackslash) {
		used, err = p.splitRow(r, length, p.splitEscaped)
		if isQuoteError(err) {
			used, err = p.splitRow(r, length, func(r *Record) (int, error) { return p.splitQuoted(r, false) })
		}
	}
	return used, err
}

// splitRow reads on until split has a whole row, and returns the row's length, given that of its first line.
func (p *Parser) splitRow(r *Record, length int, split func(*Record) (int, error)) (int, error) {
	used, err := split(r)
	for errors.Is(err, errNeedMore) {
		if err = p.fill(); err == nil {
			used, err = split(r)
		} else if errors.Is(err, errTooLong) {
			err = errLongQuote
		}
	}
	switch {
	case err != nil:
		return 0, err
	case tooLong(p.rest()[:used]):
		return 0, errLongQuote
	case used > length && p.swallowsRows(p.rest()[:used], len(r.Cells)):
		return 0, errSwallowed
	}
	return used, nil
}

// swallowsRows reports whether the lines of a record would each be a whole row, had a stray quote not joined them.
func (p *Parser) swallowsRows(record []byte, cells int) bool {
	layout := p.file.Layout
	delimiters, lines := cmp.Or(len(layout.Columns), cells)-1, 0
	for line := range bytes.SplitSeq(bytes.TrimSuffix(record, []byte{layout.Newline}), []byte{layout.Newline}) {
		lines++
		if bytes.Count(line, []byte{layout.Delimiter}) != delimiters {
			return false
		}
	}
	// Text is more apt to hold commas than tabs.
	return layout.Delimiter == '\t' && delimiters > 0 || lines > 2 && delimiters > 1
}

// splitLiteral splits a line in which quotes are ordinary text.
func splitLiteral(r *Record, line []byte, delimiter byte) error {
	r.reset()
	for cell := range bytes.SplitSeq(line, separator(delimiter)) {
		start := len(r.own)
		r.own = append(r.own, cell...)
		r.endCell(start)
		if len(r.Cells) > 2*MaxColumns {
			return errTooWide
		}
	}
	return nil
}

// quoteError is a fault in the quotation marks of one row.
type quoteError string

func (e quoteError) Error() string { return string(e) }

func isQuoteError(err error) bool {
	_, ok := errors.AsType[quoteError](err)
	return ok
}

const (
	errOpenQuote  quoteError = "a quotation mark opens a cell and is never closed"
	errAfterQuote quoteError = "text follows the quotation mark that closes a cell"
	errSwallowed  quoteError = "a quotation mark opens a cell that would take in the rows below it"
)

var errLongQuote = quoteError(fmt.Sprintf("a row with an open quotation mark does not end within the limit of %d MiB", MaxRecord>>20))

var errNeedMore = errors.New("the row goes on")

// splitQuoted splits the row at the start of p.rest, which may span lines, and returns its length.
// With backslashes, it stops at a cell that has a backslash before a quotation mark.
func (p *Parser) splitQuoted(r *Record, backslashes bool) (int, error) {
	r.reset()
	text, delimiter, newline := p.rest(), p.file.Layout.Delimiter, p.file.Layout.Newline
	for i := 0; ; i++ {
		for i < len(text) && text[i] == ' ' {
			i++
		}
		start, cell := len(r.own), i
		quoted := i < len(text) && text[i] == '"'
		if quoted {
			if backslashes && firstQuoteIsEscaped(text[i+1:]) {
				return 0, errBackslash
			}
			var length int
			if r.own, length = appendUnquoted(r.own, text[i+1:]); length < 0 && p.eof {
				return 0, errOpenQuote
			} else if length < 0 {
				return 0, errNeedMore
			}
			i += 1 + length
		}
		tail := i
		for i < len(text) && text[i] != delimiter && text[i] != newline {
			i++
		}
		if i == len(text) && !p.eof {
			return 0, errNeedMore
		}
		if s := trim(text, tail, i); !quoted || s.Start != s.End {
			// Writers that never quote leave cells such as: "Weird Al" Yankovic
			if inside := text[cell:tail]; bytes.IndexByte(inside, delimiter) >= 0 || bytes.IndexByte(inside, newline) >= 0 {
				return 0, errAfterQuote
			}
			r.own = append(r.own[:start], text[cell:i]...)
		}
		r.endCell(start)
		if len(r.Cells) > 2*MaxColumns {
			return 0, errTooWide
		}
		if i == len(text) || text[i] == newline {
			return min(i+1, len(text)), nil
		}
	}
}

// appendUnquoted appends what precedes the closing quote, and returns the length through that quote, or -1.
func appendUnquoted(dst, text []byte) ([]byte, int) {
	for i := 0; i < len(text); i++ {
		b := text[i]
		next := byte(0)
		if i+1 < len(text) {
			next = text[i+1]
		}
		switch {
		case b == '"' && next != '"':
			return dst, i + 1
		case b == '"':
			i++
		case b == '\r' && next == '\n':
			continue
		case b == '\r':
			b = '\n'
		}
		dst = append(dst, b)
	}
	return dst, -1
}
