package source

import (
	"bytes"
	"math"
)

// allCells is the skim that leaves nothing out.
const allCells = math.MaxInt

// skimRow reads the first cells of a row that is plainly an ordinary one, and otherwise reads nothing.
func (p *Parser) skimRow(r *Record) bool {
	layout := p.file.Layout
	line, length, err := p.peekLine()
	if err != nil || layout.Delimiter == ' ' || layout.LineIsRow() || layout.RecBole || !p.skimLine(r, line) {
		return false
	}
	if first := r.Cell(0); len(first) == 0 || layout.Header && string(first) == layout.Columns[0] || isTotal(first) {
		return false
	}
	p.line++
	r.Offset, r.Line = p.Offset(), p.line
	p.pos += length
	return true
}

// skimLine splits at least the first cells off a line, if it is valid text with a cell for each column and needs no unquoting.
func (p *Parser) skimLine(r *Record, line []byte) bool {
	layout := p.file.Layout
	r.reset()
	if suitsVectors(line) {
		if count := splitByVectors(r, line, layout.Delimiter, p.skim); count > 0 {
			return count == len(layout.Columns) && !startsAsUTF16(line, layout.Delimiter)
		}
	}
	if checkText(line, layout) != nil || bytes.Count(line, []byte{layout.Delimiter}) != len(layout.Columns)-1 {
		return false
	}
	return splitByWords(r, line, layout.Delimiter, p.skim)
}
