package feature

import (
	"bytes"
	"fmt"

	"github.com/muster/muster/train/internal/source"
)

// ValueField returns the field that has a key for each value of a column, which is given by its name or its number from 1.
func (e *Encoding) ValueField(wanted string) (int, error) {
	names := make([]string, len(e.Columns))
	for i, c := range e.Columns {
		names[i] = c.Name
	}
	column, err := findColumn(names, wanted)
	if err != nil {
		return 0, err
	}
	field := e.keyField(column)
	switch {
	case e.Columns[column].Role != RoleFeature:
		return 0, fmt.Errorf("column %s is not one of the model's features", source.Show(names[column]))
	case field < 0:
		return 0, fmt.Errorf("column %s holds neither categories nor lists of them (see data.categorical)", source.Show(names[column]))
	}
	return field, nil
}

// MissingKey returns the key that a field has in a row with no value.
func (e *Encoding) MissingKey(field int) uint64 { return e.Fields[field].missingKey() }

// EachValue visits the values that a usable record has in a categorical field or a list, each with its key and as it is written.
func (e *Encoder) EachValue(r *source.Record, field int, visit func(key uint64, text []byte)) {
	f := &e.fields[field]
	cell := f.cellOf(r)
	switch {
	case e.isMissing(f, cell):
	case f.Kind == Categorical:
		visit(e.itemKey(f, cell), cell)
	default:
		f.split(cell, e.layout.Type(f.cell).List, func(item []byte) {
			if f.Separators == "" || !bytes.Equal(item, nullItem) {
				visit(e.itemKey(f, item), item)
			}
		})
	}
}
