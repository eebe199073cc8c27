package feature

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// bindings remembers how the latest few lists of names match an encoding's columns. A client sends the same list again and again.
type bindings struct {
	known [16]binding
	// oldest is the one to replace next.
	oldest int
}

type binding struct {
	headings []heading
	// places has the place in the request of each of the encoding's columns, or -1.
	places []int
}

// heading is all of a request's column that matters to its binding.
type heading struct {
	name string
	// json says that the column was read from JSON objects, and null that they had no value for it.
	json, null bool
}

func headingOf(c *source.Column) heading {
	return heading{name: c.Name, json: c.Type != nil, null: c.Type != nil && c.Type.Kind == source.Null}
}

func (b *binding) fits(columns []source.Column) bool {
	if b.places == nil || len(b.headings) != len(columns) {
		return false
	}
	for i := range columns {
		if b.headings[i] != headingOf(&columns[i]) {
			return false
		}
	}
	return true
}

func (b *bindings) find(enc *Encoding, columns []source.Column) (places []int, err error) {
	for i := range b.known {
		if b.known[i].fits(columns) {
			return b.known[i].places, nil
		}
	}
	if len(columns) > source.MaxColumns {
		return nil, fmt.Errorf("there are %d columns, and the limit is %d", len(columns), source.MaxColumns)
	}
	layout, headings, size := &source.Layout{Types: make([]source.Type, len(columns))}, make([]heading, len(columns)), 0
	for i := range columns {
		h := headingOf(&columns[i])
		// A name may be a part of the request's body, which should not be kept.
		h.name = strings.Clone(h.name)
		headings[i], layout.Columns = h, append(layout.Columns, h.name)
		size += len(h.name)
		if h.json {
			layout.Format = source.JSONL
		}
		if h.null {
			layout.Types[i].Kind = source.Null
		}
	}
	if places, err = enc.bindRequest(layout); err != nil {
		return nil, err
	}
	const largestKept = 1 << 18
	if size <= largestKept {
		b.known[b.oldest] = binding{headings, places}
		b.oldest = (b.oldest + 1) % len(b.known)
	}
	return places, nil
}

// bindRequest is [Encoding.bind] for a request. Unlike a file, that may have no column which the training data lacked.
//
// Where the training data had no names, a column is called by its number there. Other names are matched by position, as in a file.
func (e *Encoding) bindRequest(layout *source.Layout) ([]int, error) {
	names := layout.Columns
	places := e.bindByName(names)
	asFile, unfit := e.bind(source.File{Layout: layout}, false)
	// JSON leaves out what it has no value for, and may lack at most as many columns as a file of it may.
	err := e.checkRequest(layout, places, unfit == nil && !e.Unnamed)
	if err == nil {
		return places, nil
	}
	numbered := slices.Equal(names, source.Numbered(make([]string, len(names))))
	if e.Unnamed && unfit == nil && (numbered || slices.Max(places) < 0) {
		return asFile, nil
	}
	return nil, err
}

// envelopes are the keys under which other servers take a request's rows.
var envelopes = setOf("instances", "inputs", "data", "records", "examples")

func (e *Encoding) checkRequest(layout *source.Layout, places []int, mayLack bool) error {
	if err := e.checkDuplicateNames(layout.Columns, places); err != nil {
		return err
	}
	used, read := make([]bool, len(layout.Columns)), e.readColumns()
	var lacking, unknown, problems []string
	nulls := nullColumns(layout)
	// A column that training never lacked has no weights for its absence, so the scores would be off without a sign.
	isOmitted := func(column int) bool {
		return mayLack && (e.wasMissing(column) || nulls.hasAround(e.Columns[column].Name))
	}
	for i, place := range places {
		if place >= 0 {
			used[place] = true
		} else if read[i] && !isOmitted(i) {
			lacking = append(lacking, e.Columns[i].Name)
		}
	}
	for place, name := range layout.Columns {
		// A null may stand for an object whose members are the columns.
		if !used[place] && layout.Types[place].Kind != source.Null {
			unknown = append(unknown, name)
		}
	}
	if lacking != nil {
		problems = append(problems, "the request has no column called "+listNames(lacking))
	}
	if unknown != nil {
		problems = append(problems, "the model has no column called "+listNames(unknown))
	}
	if problems == nil {
		return nil
	}
	var wanted []string
	for _, input := range e.RequestColumns() {
		wanted = append(wanted, input.Name)
	}
	hint := ""
	switch {
	case layout.Format != source.JSONL:
	case slices.ContainsFunc(unknown, envelopes.has) || slices.ContainsFunc(unknown, envelopes.hasAround):
		hint = `. Several rows go in an array, alone or under the key "rows"`
	case mayLack && unknown == nil:
		hint = ". To score a row without a value there, send null"
	}
	return fmt.Errorf("%s; the model reads %s%s", strings.Join(problems, ", and "), listNames(wanted), hint)
}

// wasMissing reports whether the training data had rows with no value in a column. An encoding of version 1 cannot tell, and says yes.
func (e *Encoding) wasMissing(column int) bool {
	b := e.Columns[column].Baseline
	return e.Version == 1 || e.Untyped && b == nil || b != nil && b.Missing > 0
}

// readColumns says which columns a score depends on. A column whose fields are all held is a feature, and yet is not read.
func (e *Encoding) readColumns() []bool {
	read := make([]bool, len(e.Columns))
	for _, f := range e.Fields {
		read[f.Column] = read[f.Column] || f.Held == nil
	}
	for _, v := range e.Vectors {
		read[v.Column] = true
	}
	return read
}

// absent stands for a column that a request may leave out. Its cell is missing in every row.
var absent = source.Column{Text: []string{""}}

// Column returns the one of a request's columns that is the given one of the encoding's. The request must be the last one encoded.
func (c *ColumnEncoder) Column(columns []source.Column, column int) *source.Column {
	if place := c.places[column]; place >= 0 {
		return &columns[place]
	}
	return &absent
}

// RequestColumn is a column that a request must have.
type RequestColumn struct {
	Name string
	// Numbers says that a cell is an amount, or a vector of them. Any other cell is best given as text.
	Numbers bool
	// List says that a cell has several values.
	List bool
}

// RequestColumns returns the columns that the encoding reads, in the order of the training data.
func (e *Encoding) RequestColumns() (inputs []RequestColumn) {
	if e.Sparse() {
		return []RequestColumn{{Name: SparseColumn}}
	}
	all, read := make([]RequestColumn, len(e.Columns)), e.readColumns()
	for i, c := range e.Columns {
		all[i] = RequestColumn{Name: c.Name, Numbers: true}
	}
	for _, f := range e.Fields {
		if f.Held != nil {
			continue
		}
		input := &all[f.Column]
		input.Numbers = input.Numbers && f.Kind == Numeric && f.Unit == ""
		input.List = f.Kind == List
	}
	for _, v := range e.Vectors {
		all[v.Column].List = true
	}
	for i := range e.Columns {
		if read[i] {
			inputs = append(inputs, all[i])
		}
	}
	return inputs
}
