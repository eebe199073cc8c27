package source

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// sniffRows is how many rows decide a dialect.
const sniffRows = 1000

var usualDelimiters = []byte{'\t', ';', '|', ',', DoubleColon}

// sniffed is a non-empty row from the top of a file.
type sniffed struct {
	cells []string
	// line and offset are where the row starts, and endLine and end where it ends.
	line, offset, endLine, end int64
}

func (s sniffed) filled() int {
	count := 0
	for _, c := range s.cells {
		if c != "" {
			count++
		}
	}
	return count
}

// table is the top of a file, split at one delimiter.
type table struct {
	delimiter byte
	rows      []sniffed
	// width is the commonest number of cells, and share is the part of the rows that have it.
	width int
	share float64
}

// splitTable takes the line end and the quoting from a layout.
func splitTable(head []byte, delimiter byte, like *Layout) table {
	t := table{delimiter: delimiter}
	var (
		p Parser
		r Record
	)
	layout := &Layout{Delimiter: delimiter, Newline: like.Newline, Backslashes: like.Backslashes, Hive: like.Hive && delimiter == hiveCell}
	layout.Undecoded = like.Undecoded
	p.Reset(File{Layout: layout}, nil)
	p.buf, p.eof = head, true
	counts, total := map[int]int{}, 0
	for cells := 0; total < sniffRows && cells < headLines*MaxColumns; cells += len(r.Cells) {
		err := p.nextCells(&r)
		if _, bad := errors.AsType[*RowError](err); bad {
			total++
			continue
		} else if errors.Is(err, errTooWide) {
			return table{delimiter: delimiter, width: len(r.Cells), share: 1}
		} else if err != nil {
			break
		}
		if r.blank() {
			// The cells of empty rows are not kept, so they do not count.
			r.Cells = r.Cells[:0]
			p.skipBlankRows()
			continue
		}
		row := sniffed{make([]string, min(len(r.Cells), MaxColumns+2)), r.Line, r.Offset, p.line, p.Offset()}
		text := string(r.Text)
		for i := range row.cells {
			row.cells[i] = text[r.Cells[i].Start:r.Cells[i].End]
		}
		t.rows = append(t.rows, row)
		total++
		n := len(row.cells)
		counts[n]++
		if counts[n] > counts[t.width] || counts[n] == counts[t.width] && n > t.width {
			t.width = n
		}
	}
	t.share = float64(counts[t.width]) / float64(max(total, 1))
	return t
}

// findTable picks the delimiter that splits the most rows alike.
func findTable(head []byte, like *Layout) table {
	var best table
	for _, delimiter := range usualDelimiters {
		if !bytes.Contains(head, separator(delimiter)) {
			continue
		}
		t := splitTable(head, delimiter, like)
		if t.width > 1 && t.beats(best) {
			best = t
		}
	}
	if bytes.IndexByte(head, hiveCell) >= 0 {
		// No text holds this byte, so it wins a tie, and a few bad rows do not count against it.
		if t := splitTable(head, hiveCell, like); t.width > 1 && t.share >= min(best.share, 0.9) {
			return t
		}
	}
	if best.width > 1 {
		return best
	}
	if t := splitTable(head, ' ', like); t.width > 2 && t.share > 0.9 || t.width == 2 && t.fit() > 1 {
		return t
	}
	return splitTable(head, ',', like)
}

// beats compares two ways to split a file. A tie goes to the wider table, unless the other has tabs.
func (t table) beats(other table) bool {
	// Lists of one length between whole numbers, as in 7,3|4|5,1, look like decimal commas between bars. Only the header tells.
	holdsLists := other.delimiter == '|' && len(other.rows) > 0 && len(other.rows[0].cells) == 1 && t.fit() > 1
	if t.delimiter == ',' && other.share > 0.9 && other.commasAreDecimal() && !holdsLists {
		return false
	}
	return t.fit() > other.fit() || t.fit() == other.fit() && t.width > other.width && other.delimiter != '\t'
}

// fit is the share of the rows that agree. The first row, which may be a header, counts for more.
func (t table) fit() float64 {
	if len(t.rows) > 0 && len(t.rows[0].cells) == t.width {
		return t.share + 0.1
	}
	return t.share
}

// sniffDelimited fills in a layout from the first lines of a file.
func sniffDelimited(layout *Layout, head []byte, stated Dialect) (err error) {
	if stated.Delimiter == 0 {
		line, _, _ := bytes.Cut(head, []byte{layout.Newline})
		// Excel's way to state the delimiter. The line is then passed over as a title.
		if rest, ok := bytes.CutPrefix(bytes.TrimSuffix(line, []byte("\r")), []byte("sep=")); ok && len(rest) == 1 && rest[0] != '"' {
			stated.Delimiter = rest[0]
		}
	}
	layout.Backslashes = !stated.Untyped
	layout.Hive = !stated.Untyped || stated.Delimiter == 0
	var t table
	if stated.Delimiter != 0 {
		t = splitTable(head, stated.Delimiter, layout)
	} else {
		t = findTable(head, layout)
		if t.splitsOneColumn(stated) {
			t = oneColumn(head, layout)
			stated.Delimiter, stated.Header = t.delimiter, new(true)
		}
	}
	if t.tooWide() {
		return errTooWide
	}
	if len(t.rows) == 0 {
		return errors.New("the file has no rows that can be read")
	}
	if _, found := t.expectedHeader(stated.Expected); !found {
		if short, titles, found := findOutnumbered(head, layout, stated); found && titles > maxTitles {
			return errTitles
		} else if found {
			t = short
		}
	}
	if t.startsTooLate() {
		return errTitles
	}
	layout.Delimiter, layout.Decimal = t.delimiter, stated.Decimal
	if layout.Decimal == UnknownMark {
		if layout.Decimal, err = t.findMark(stated.UsualMark); err != nil {
			return err
		}
	}
	if layout.Dates == UnknownOrder {
		found := t.findOrders()
		layout.Dates, layout.DottedDates = found.Plain, found.Dotted
	}
	layout.Hive = layout.Hive && t.delimiter == hiveCell
	// Hive writes no header, so a row must clearly be one.
	stated.Headless = stated.Headless || layout.Hive
	top, header := t.findTop(layout.Decimal, stated)
	if err := t.findColumns(layout, top, header, stated); err != nil {
		return err
	}
	switch {
	case layout.Hive:
		layout.Types = hiveTypes(head, layout)
	case header && !stated.Untyped && t.isRecBoleHeader(top):
		describeRecBole(layout, stated.Expected)
	}
	return nil
}

// splitsOneColumn reports whether the first line is just the name of one of a model's columns, and no header follows.
// That line is then no title, and what seems to separate cells below it separates the items of lists.
func (t table) splitsOneColumn(stated Dialect) bool {
	if !stated.Trained || stated.Header != nil && !*stated.Header || t.width < 2 || len(t.rows) < 2 {
		return false
	}
	expected := foldNames(stated.Expected)
	isExpected := func(cell string) bool { return expected[FoldName(cell)] }
	_, hasHeader := t.expectedHeader(stated.Expected)
	first := t.rows[0].cells
	return len(first) == 1 && isExpected(first[0]) && !hasHeader && !slices.ContainsFunc(t.rows[1].cells, isExpected)
}

// oneColumn splits a file at a delimiter that leaves its lines whole, if there is one.
func oneColumn(head []byte, like *Layout) (t table) {
	for _, delimiter := range []byte{',', '\t', ';'} {
		t = splitTable(head, delimiter, like)
		if !slices.ContainsFunc(t.rows, func(row sniffed) bool { return len(row.cells) > 1 }) {
			break
		}
	}
	return t
}

// findColumns notes where the rows start and what the columns are called.
func (t table) findColumns(layout *Layout, top int, header bool, stated Dialect) error {
	layout.Titles, layout.Header = top, header
	row := t.rows[top]
	if header {
		layout.Start, layout.StartLine = layout.Start+row.end, row.endLine
		return t.nameColumns(layout, top)
	} else if top > 0 {
		layout.Start, layout.StartLine = layout.Start+row.offset, row.line-1
	}
	layout.BlankLast = t.blankColumn(t.width-1, top)
	if stated.Columns == nil {
		layout.Columns, layout.Unnamed = Numbered(make([]string, t.width)), true
		return nil
	}
	if n := len(stated.Columns); n != t.width && (n != t.width-1 || !layout.BlankLast) {
		return fmt.Errorf("the file has %d columns, but data.columns names %d", t.width, n)
	}
	layout.Columns = stated.Columns
	return nil
}

var errTooWide = fmt.Errorf("the file has more columns than the limit of %d", MaxColumns)

// tooWide allows for a delimiter at the end of each line.
func (t table) tooWide() bool {
	return t.width > MaxColumns+1 || t.width > MaxColumns && !t.blankColumn(MaxColumns, 0)
}

// blankColumn reports whether column i is empty from the given row on.
func (t table) blankColumn(i, from int) bool {
	return !slices.ContainsFunc(t.rows[from:], func(row sniffed) bool { return i < len(row.cells) && row.cells[i] != "" })
}

// numbersRows reports whether the first column counts from 1, beside a last column that is in use.
func (t table) numbersRows(from int) bool {
	for i, row := range t.rows[from:] {
		if row.cells[0] != strconv.Itoa(i+1) {
			return false
		}
	}
	return len(t.rows) > from+2 && !t.blankColumn(t.width-1, from)
}

func (t table) nameColumns(layout *Layout, header int) error {
	names := t.rows[header].cells
	for last := len(names) - 1; names[last] == "" && t.blankColumn(last, header); last-- {
		names = names[:last]
	}
	if len(names) > MaxColumns {
		return errTooWide
	}
	if len(names) == t.width-1 && t.numbersRows(header+1) { // R gives its row names no heading
		names = append([]string{""}, names...)
	}
	if len(names) < t.width && t.share > 0.5 && !t.blankColumn(t.width-1, header+1) {
		return fmt.Errorf("the header on line %d has %d names, but the rows below it have %d cells",
			t.rows[header].line, len(names), t.width)
	}
	layout.Columns = Numbered(names)
	return nil
}

// Numbered gives each column without a name its number, in place.
func Numbered(names []string) []string {
	for i, name := range names {
		if name == "" {
			names[i] = strconv.Itoa(i + 1)
		}
	}
	return names
}
