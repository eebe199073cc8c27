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
	names []string
	// places has the place in the request of each of the encoding's columns, or -1.
	places []int
}

func (b *bindings) find(enc *Encoding, columns []source.Column) (places []int, err error) {
	for _, known := range b.known {
		if known.places != nil && slices.EqualFunc(known.names, columns, func(name string, c source.Column) bool { return name == c.Name }) {
			return known.places, nil
		}
	}
	if len(columns) > source.MaxColumns {
		return nil, fmt.Errorf("there are %d columns, and the limit is %d", len(columns), source.MaxColumns)
	}
	names, size := make([]string, len(columns)), 0
	for i := range columns {
		// A name may be a part of the request's body, which should not be kept.
		names[i] = strings.Clone(columns[i].Name)
		size += len(names[i])
	}
	if places, err = enc.bindRequest(names); err != nil {
		return nil, err
	}
	const largestKept = 1 << 18
	if size <= largestKept {
		b.known[b.oldest] = binding{names, places}
		b.oldest = (b.oldest + 1) % len(b.known)
	}
	return places, nil
}

// bindRequest is [Encoding.bind] for a request. Unlike a file, that may have no column which the training data lacked.
//
// Where the training data had no names, a column is called by its number there. Other names are matched by position, as in a file.
func (e *Encoding) bindRequest(names []string) ([]int, error) {
	places := e.bindByName(names)
	err := e.checkRequest(names, places)
	if err == nil || !e.Unnamed {
		return places, err
	}
	numbered := slices.Equal(names, source.Numbered(make([]string, len(names))))
	if !numbered && slices.Max(places) >= 0 {
		return nil, err
	}
	places, mismatch := e.bind(source.File{Layout: &source.Layout{Columns: names}}, false)
	if mismatch != nil {
		return nil, err
	}
	return places, nil
}

func (e *Encoding) checkRequest(names []string, places []int) error {
	if err := e.checkDuplicateNames(names, places); err != nil {
		return err
	}
	used := make([]bool, len(names))
	var lacking, unknown, problems []string
	for i, place := range places {
		if place >= 0 {
			used[place] = true
		} else if e.Columns[i].Role == RoleFeature {
			lacking = append(lacking, e.Columns[i].Name)
		}
	}
	for place, name := range names {
		if !used[place] {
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
	return fmt.Errorf("%s; the model reads %s", strings.Join(problems, ", and "), listNames(wanted))
}

// Place returns the place of one of the encoding's feature columns in a request that [ColumnEncoder.Encode] has taken.
func (c *ColumnEncoder) Place(column int) int { return c.places[column] }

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
	all := make([]RequestColumn, len(e.Columns))
	for i, c := range e.Columns {
		all[i] = RequestColumn{Name: c.Name, Numbers: true}
	}
	for _, f := range e.Fields {
		input := &all[f.Column]
		input.Numbers = input.Numbers && f.Kind == Numeric && f.Unit == ""
		input.List = f.Kind == List
	}
	for _, v := range e.Vectors {
		all[v.Column].List = true
	}
	for i, c := range e.Columns {
		if c.Role == RoleFeature {
			inputs = append(inputs, all[i])
		}
	}
	return inputs
}
