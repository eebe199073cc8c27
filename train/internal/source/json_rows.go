package source

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/muster/muster/internal/codec/pyjson"
)

// jsonRows turns lines of JSON into the records of one layout.
type jsonRows struct {
	layout *Layout
	walker jsonWalker
	// targets says where the values of each key go.
	targets map[string]jsonTarget
	// maps has the names of the columns whose type is jsonMap.
	maps map[string]bool
	// lists has the items of each column in the current line, and keys the indices or keys of each sparse vector or map.
	lists, keys [][]byte
	// filled says which columns have had a value in the current line.
	filled []bool
	record *Record
}

type jsonTarget struct {
	cell int
	// keys says that the values are the indices of a sparse vector.
	keys bool
}

func newJSONRows(layout *Layout) *jsonRows {
	width := len(layout.Types)
	j := &jsonRows{
		layout: layout, targets: make(map[string]jsonTarget, width), maps: map[string]bool{},
		lists: make([][]byte, width), keys: make([][]byte, width), filled: make([]bool, width),
	}
	for i, t := range layout.Types {
		name := layout.Columns[i]
		switch {
		case t == jsonMap:
			j.targets[name], j.maps[name] = jsonTarget{cell: i}, true
		case t.Map:
			j.targets[name+vectorIndices], j.targets[name+vectorValues] = jsonTarget{cell: i, keys: true}, jsonTarget{cell: i}
		default:
			j.targets[name] = jsonTarget{cell: i}
		}
	}
	return j
}

// nextJSONLine returns the next line that is not blank, without the space around it.
func (p *Parser) nextJSONLine(r *Record) ([]byte, error) {
	for {
		line, err := p.nextLine(r)
		if err != nil {
			return nil, err
		}
		// Files that were joined leave their byte-order marks behind.
		if line = Trim(bytes.TrimPrefix(line, []byte(utf8Mark))); len(line) > 0 {
			return line, nil
		}
		p.skipBlankLines(false)
	}
}

func (p *Parser) nextJSON(r *Record) error {
	line, err := p.nextJSONLine(r)
	if err != nil {
		return err
	}
	if p.json == nil || p.json.layout != p.file.Layout {
		p.json = newJSONRows(p.file.Layout)
	}
	if err := p.json.decode(r, line); err != nil {
		return p.badRow(r, err.Error())
	}
	return nil
}

func (j *jsonRows) decode(r *Record, line []byte) error {
	for i := range j.filled {
		j.lists[i], j.keys[i], j.filled[i] = j.lists[i][:0], j.keys[i][:0], false
	}
	j.record = r
	r.addNullCells(len(j.filled))
	if err := j.walker.walk(line, j.add); err != nil {
		return err
	}
	for i, t := range j.layout.Types {
		switch {
		case t.Map:
			pairs, ok := pairItems(j.keys[i], j.lists[i])
			if t == jsonMap && (!ok || len(j.keys[i]) == 0 && len(pairs) > 0) {
				return errors.New("the map " + Quote(j.layout.Columns[i]) + " does not have one value for each key")
			}
			if !ok {
				return errors.New("the sparse vector " + Quote(j.layout.Columns[i]) + " does not have one value for each index")
			}
			r.setList(i, pairs)
		case t.List:
			r.setList(i, j.lists[i])
		}
	}
	return nil
}

func (j *jsonRows) add(v jsonValue) error {
	target, known := j.targets[string(v.column)]
	if !known && len(j.maps) > 0 {
		j.addToMap(v)
	}
	if !known || v.kind == '[' {
		return nil
	}
	cell, t := target.cell, j.layout.Types[target.cell]
	// A null keeps its place only among numbers.
	if v.kind == 'n' && (!v.item || !t.Kind.isNumber()) {
		return nil
	}
	v.text = j.textOf(v)
	switch {
	case target.keys:
		j.keys[cell] = appendItem(j.keys[cell], v.text)
	case t.List || t.Map:
		j.lists[cell] = appendItem(j.lists[cell], v.text)
	case j.filled[cell] && !v.item: // only a line that is not valid can have items here
		return errors.New("the line has the key " + Quote(v.column) + " twice")
	default:
		j.record.setCell(cell, v.text)
		j.filled[cell] = true
	}
	return nil
}

// textOf returns a value as a cell or an item spells it.
func (j *jsonRows) textOf(v jsonValue) []byte {
	switch {
	case v.kind == 'n':
		return nullNumber
	case v.kind == '0' && string(bytes.TrimPrefix(v.text, []byte("-"))) == pyjson.Infinity:
		return bytes.Replace(v.text, []byte(pyjson.Infinity), []byte("inf"), 1)
	case v.kind == '0' && j.layout.Decimal == Comma:
		return bytes.Replace(v.text, []byte("."), []byte(","), 1)
	}
	return v.text
}

// pairItems makes a map of a list of indices and a list of numbers. Without indices the numbers are a dense vector, and count from 0.
func pairItems(indices, numbers []byte) (pairs []byte, ok bool) {
	separator, dense := []byte{ItemSeparator}, len(indices) == 0
	for position := int64(0); len(numbers) > 0; position++ {
		var index, number []byte
		number, numbers, _ = bytes.Cut(numbers, separator)
		index, indices, ok = bytes.Cut(indices, separator)
		if dense {
			index = strconv.AppendInt(nil, position, 10)
		} else if !ok {
			return nil, false
		}
		if !bytes.Equal(number, nullNumber) {
			pairs = appendPair(pairs, index, number)
		}
	}
	return pairs, len(indices) == 0
}
