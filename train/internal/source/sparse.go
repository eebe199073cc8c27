package source

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
)

// LabelColumn and WeightColumn are the names of the label and the weight in formats that give them none.
const (
	LabelColumn  = "label"
	WeightColumn = "weight"
)

var fieldPastLimit = fmt.Sprintf("a field is past the limit of %d, which are numbered from 0", MaxColumns)

// nextSparse reads a line of libsvm (label index:value ...) or libffm (label field:index:value ...).
func (p *Parser) nextSparse(r *Record) error {
	layout := p.file.Layout
	for {
		line, err := p.nextLine(r)
		if err != nil {
			return err
		}
		if cause := splitSparse(r, line, layout.Format, layout.Decimal, layout.Weighted); cause != "" {
			return p.badRow(r, cause)
		}
		if len(r.Cells) > 0 {
			return nil
		}
		p.skipBlankLines(false)
	}
}

// SetSparse makes r the record of a libsvm or libffm line, or says what is wrong with the line.
func (r *Record) SetSparse(line string, format Format, mark Mark) (cause string) {
	r.reset()
	return splitSparse(r, []byte(line), format, mark, false)
}

// splitSparse fills r, leaving no cells for an empty line, or says what is wrong with the line.
func splitSparse(r *Record, line []byte, format Format, mark Mark, weighted bool) (cause string) {
	r.Text = line
	for end := 0; ; {
		start := end
		for start < len(line) && line[start] <= ' ' {
			start++
		}
		if start == len(line) || line[start] == '#' {
			break
		}
		for end = start; end < len(line) && line[end] > ' '; {
			end++
		}
		token := line[start:end]
		if len(r.Cells) == 0 && weighted {
			r.setLabelAndWeight(line, start, end)
			continue
		}
		if len(r.Cells) == 0 {
			r.Cells = append(r.Cells, Span{})
			if bytes.IndexByte(token, ':') < 0 {
				r.Cells[0] = Span{uint32(start), uint32(end)}
				continue
			}
		}
		if bytes.HasPrefix(token, []byte(QueryName+":")) {
			r.Query = Span{uint32(start + len(QueryName+":")), uint32(end)}
			continue
		}
		entry, ok := parseEntry(token, start, format, mark)
		switch {
		case !ok && format == LibFFM:
			return Quote(token) + " is not field:index:value, with a whole number for a field and a finite value"
		case !ok:
			return Quote(token) + " is not index:value, with a finite value"
		case entry.Field >= MaxColumns:
			return fieldPastLimit
		}
		if entry.Value != 0 {
			r.Entries = append(r.Entries, entry)
		}
	}
	if format == LibFFM {
		slices.SortStableFunc(r.Entries, func(a, b Entry) int { return cmp.Compare(a.Field, b.Field) })
	}
	return ""
}

// setLabelAndWeight makes two cells of line[start:end]. A label that stands alone has the weight 1.
func (r *Record) setLabelAndWeight(line []byte, start, end int) {
	colon := bytes.IndexByte(line[start:end], ':')
	if colon >= 0 {
		r.Cells = append(r.Cells, Span{uint32(start), uint32(start + colon)}, Span{uint32(start + colon + 1), uint32(end)})
		return
	}
	r.own = append(append(r.own, line...), '1')
	r.Text = r.own
	r.Cells = append(r.Cells, Span{uint32(start), uint32(end)}, Span{uint32(len(line)), uint32(len(r.own))})
}

func parseEntry(token []byte, offset int, format Format, mark Mark) (e Entry, ok bool) {
	if format == LibFFM {
		field, rest, _ := bytes.Cut(token, []byte(":"))
		number, _ := ParseNumber(field, Point)
		if len(field) == 0 || len(field) > exactDigits || !AllDigits(field) {
			return e, false
		}
		e.Field, token, offset = int(number), rest, offset+len(field)+1
	}
	index, value, _ := bytes.Cut(token, []byte(":"))
	e.Index = Span{uint32(offset), uint32(offset + len(index))}
	var verdict Verdict
	e.Value, verdict = ParseNumber(value, mark)
	return e, len(index) > 0 && verdict == Valid && !math.IsInf(e.Value, 0)
}

// clockTime matches a time between tabs whose minutes, such as 05, no program would write as a value.
var clockTime = regexp.MustCompile(`\t\d\d?:0\d(\s|:|$)`)

// sparseFormat returns libsvm or libffm if one of them explains most of the first lines, and otherwise nothing.
func sparseFormat(head []byte, newline byte, mark Mark) Format {
	var r Record
	delimiters := ",;|\x01"
	if mark == Comma {
		delimiters = ";|\x01"
	}
	for _, format := range []Format{LibFFM, LibSVM} {
		good, bad := 0, 0
		for line := range filledLines(head, newline, "") {
			r.reset()
			// A table's row with a time in it can pass for "label index:value", but for its delimiters.
			cause := splitSparse(&r, line, format, mark, format == LibFFM && startsWithPair(line))
			data, _, _ := bytes.Cut(line, []byte("#"))
			if cause == fieldPastLimit && !bytes.ContainsAny(data, delimiters) {
				good++
			} else if cause != "" || bytes.ContainsAny(data, delimiters) {
				bad++
			} else if len(data) < 1<<10 && clockTime.Match(data) {
				return ""
			} else if len(r.Entries) > 0 {
				good++
			}
			if good+bad >= sniffRows {
				break
			}
		}
		if good > bad {
			return format
		}
	}
	return ""
}
