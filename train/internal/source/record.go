package source

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// ItemSeparator stands between the items of a list within a cell. It is ASCII's unit separator.
const ItemSeparator = 0x1f

// KeySeparator stands between a map's key and its number. It is ASCII's record separator.
const KeySeparator = 0x1e

// QueryName is what libsvm calls the query that a row belongs to.
const QueryName = "qid"

// Span is a part of a record's text.
type Span struct{ Start, End uint32 }

// Entry is one feature of a libsvm or libffm row.
type Entry struct {
	Field int
	Index Span
	Value float64
}

// Record is one row. Its cells are trimmed, composed UTF-8, and valid until the parser reads on.
type Record struct {
	// Text and Cells hold the cells that were read as text. [Record.Cell] gives every cell.
	Text    []byte
	Cells   []Span
	Entries []Entry
	// Query is what follows qid: in a libsvm or libffm row.
	Query Span
	// Offset is where the record starts in the decoded bytes, and Line counts from 1.
	Offset, Line int64

	// own backs Text when the cells had to be rewritten.
	own []byte
	// typed has the columns of a typed file, of whose batch this is row number row.
	typed []typedColumn
	row   int
	// last has the cells from number firstLast on, which do not come from the file.
	last      [][]byte
	firstLast int
}

// Cell returns the text of cell i.
func (r *Record) Cell(i int) []byte {
	if i < len(r.Cells) {
		return r.At(r.Cells[i])
	}
	return r.otherCell(i)
}

// otherCell returns a cell that is not in r.Text. A cell that the reader left out is empty.
func (r *Record) otherCell(i int) []byte {
	if i < len(r.typed) {
		return r.typed[i].cell(r.row)
	}
	if at := i - r.firstLast; at >= 0 && at < len(r.last) {
		return r.last[at]
	}
	return nil
}

// setLastCells gives the record that was just read more cells, from number first on. They must be clean, and are not copied.
func (r *Record) setLastCells(first int, cells [][]byte) { r.firstLast, r.last = first, cells }

// Display returns cell i for a person, with bars between the items of a list.
func (r *Record) Display(i int) string {
	return visibleSeparators.Replace(string(r.Cell(i)))
}

var visibleSeparators = strings.NewReplacer(string(rune(ItemSeparator)), "|", string(rune(KeySeparator)), ":")

// At returns a part of the record's text.
func (r *Record) At(s Span) []byte { return r.Text[s.Start:s.End] }

// Set makes r a record of the given cells.
func (r *Record) Set(cells []string) {
	r.reset()
	for _, cell := range cells {
		start := len(r.own)
		r.own = append(r.own, cell...)
		r.endCell(start)
	}
}

func (r *Record) reset() {
	r.own, r.Cells, r.Entries = r.own[:0], r.Cells[:0], r.Entries[:0]
	r.typed, r.last, r.Query = nil, nil, Span{}
}

// addNullCells adds empty cells, which setCell and setList fill in any order.
func (r *Record) addNullCells(count int) {
	r.Cells = append(r.Cells, make([]Span, count)...)
	r.Text = r.own
}

// setCell makes a cleaned copy of text the value of cell i.
func (r *Record) setCell(i int, text []byte) {
	start := len(r.own)
	r.own = cleanTail(append(r.own, text...), start)
	r.Text = r.own
	r.Cells[i] = Span{uint32(start), uint32(len(r.own))}
}

// setList makes a copy of a list that appendItem built the value of cell i.
func (r *Record) setList(i int, list []byte) {
	start := len(r.own)
	r.own = append(r.own, list...)
	r.Text = r.own
	r.Cells[i] = trim(r.own, start, len(r.own))
}

// nullNumber is the item that keeps the place of a null in a list of numbers.
var nullNumber = []byte("NaN")

// appendItem adds a cleaned item to a list. An empty item is left out.
func appendItem(list, item []byte) []byte {
	start := len(list)
	list = cleanTail(append(list, item...), start)
	if len(list) == start {
		return list
	}
	blankSeparators(list[start:])
	return append(list, ItemSeparator)
}

// blankSeparators keeps an item that holds a separator from being read as two.
func blankSeparators(item []byte) {
	for i, b := range item {
		if b == ItemSeparator || b == KeySeparator {
			item[i] = ' '
		}
	}
}

// endCell makes a cell of what was appended to r.own since start.
func (r *Record) endCell(start int) {
	r.own = cleanTail(r.own, start)
	r.Text = r.own
	r.Cells = append(r.Cells, Span{uint32(start), uint32(len(r.own))})
}

func (r *Record) blank() bool {
	for _, c := range r.Cells {
		if c.Start != c.End {
			return false
		}
	}
	return true
}

// FoldName returns the form in which column names are compared: lower case, without spaces and underscores.
// A # before a name is dropped too, as it marks the header as a comment.
func FoldName(name string) string {
	if len(name) > 1 {
		name = strings.TrimPrefix(name, "#")
	}
	return strings.Map(func(r rune) rune {
		if r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFC.String(name))
}

// EqualFold reports whether text is the lower-case ASCII word, in any letter case.
func EqualFold(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, b := range text {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		if b != word[i] {
			return false
		}
	}
	return true
}

// IsMissing reports whether a cell stands for no value, by the usual words or by one of more.
func IsMissing(text []byte, more []string) bool {
	return len(text) == 0 || (len(text) <= 4 && text[0]-'0' > 9 || len(more) > 0) && isMissingWord(text, more)
}

func isMissingWord(text []byte, more []string) bool {
	for _, word := range [...]string{"?", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", `\n`} {
		if EqualFold(text, word) {
			return true
		}
	}
	for _, word := range more {
		if string(text) == word {
			return true
		}
	}
	return false
}

// Trim returns text without the spaces and control characters at its ends.
func Trim(text []byte) []byte {
	s := trim(text, 0, len(text))
	return text[s.Start:s.End]
}
