package source

import (
	"bytes"
	"fmt"
	"iter"
	"regexp"
)

// cellsWith yields the cells that hold either of two bytes, each with its row and column.
func (t table) cellsWith(a, b byte) iter.Seq2[place, []byte] {
	return func(yield func(place, []byte) bool) {
		var text []byte
		for row := range t.rows {
			for column, cell := range t.rows[row].cells {
				i := 0
				for i < len(cell) && cell[i] != a && cell[i] != b {
					i++
				}
				if i == len(cell) {
					continue
				}
				if text = append(text[:0], cell...); !yield(place{row, column}, text) {
					return
				}
			}
		}
	}
}

type place struct{ row, column int }

func (t table) commasAreDecimal() bool {
	decimal, other := 0, 0
	for _, text := range t.cellsWith(',', ',') {
		if _, v := ParseNumber(text, Comma); v == Valid {
			decimal++
		} else {
			other++
		}
	}
	return decimal > other
}

// findMark counts the numbers that only one decimal mark explains.
// If there are none, it takes the usual mark. Without a usual mark it refuses a column such as 7, 250, 1.382, in which every point may
// group thousands.
func (t table) findMark(usual Mark) (Mark, error) {
	const enough = 3
	points, commas := 0, 0
	doubtful := map[int][]int{}
	for at, text := range t.cellsWith('.', ',') {
		asPoint, point := ParseNumber(text, Point)
		asComma, comma := ParseNumber(text, Comma)
		switch hasComma := bytes.IndexByte(text, ',') >= 0; {
		case point == Valid && (comma != Valid || asPoint == asComma):
			points++
		case point != Valid && comma == Valid && hasComma:
			commas++
		case point == Valid && !hasComma:
			doubtful[at.column] = append(doubtful[at.column], at.row)
		}
	}
	switch {
	case commas > 10*points:
		return Comma, nil
	case points > 10*commas:
		return Point, nil
	case points+commas == 0 && usual != UnknownMark:
		return usual, nil
	}
	for column := range t.width {
		if rows := doubtful[column]; t.delimiter != ',' && len(rows) >= enough && t.smallWholes(column) >= enough {
			first := t.rows[rows[0]]
			return UnknownMark, fmt.Errorf("on line %d, the point in %s may mark decimals or thousands; set data.decimal to point or comma",
				first.line, Quote(first.cells[column]))
		}
	}
	return UnknownMark, nil
}

// smallWholes counts the different whole numbers below 1000 in a column.
func (t table) smallWholes(column int) int {
	seen := map[string]bool{}
	for _, row := range t.rows {
		if column >= len(row.cells) {
			continue
		}
		if cell := row.cells[column]; cell != "" && len(cell) <= 3 && AllDigits([]byte(cell)) {
			seen[cell] = true
		}
	}
	return len(seen)
}

// dottedDate needs a whole year, as 10.15.20 may be a version in a column that is no date's.
var dottedDate = regexp.MustCompile(`^\d\d?\.\d\d?\.\d{4}`)

// findOrders looks for dates that only one order explains.
func (t table) findOrders() Orders {
	var votes OrderVotes
	for _, text := range t.cellsWith('/', '-') {
		if !bytes.ContainsRune(text[:min(len(text), 3)], '.') {
			votes.Add(text)
		}
	}
	for _, text := range t.cellsWith('.', '.') {
		if bytes.Count(text, []byte(".")) > 1 && dottedDate.Match(text) {
			votes.Add(text)
		}
	}
	return votes.Orders()
}
