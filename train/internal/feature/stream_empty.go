package feature

import "slices"

// EmptyColumns returns the features that have no value in any of some rows. It looks only at those that give keys and have a baseline.
func (e *Encoding) EmptyColumns(rows *Rows) (columns []int) {
	if e.Sparse() {
		return nil
	}
	missing, filled := make([]uint64, len(e.Fields)), make([]bool, len(e.Fields))
	for i := range e.Fields {
		missing[i] = e.Fields[i].missingKey()
	}
	// The first row usually has them all.
	for i, left := 0, len(e.Fields); i < len(rows.Keys) && left > 0; i++ {
		if field := rows.Fields[i]; !filled[field] && rows.Keys[i] != missing[field] {
			filled[field] = true
			left--
		}
	}
	for i := range e.Fields {
		if f := &e.Fields[i]; !filled[i] && f.Held == nil && e.Columns[f.Column].Baseline != nil {
			columns = append(columns, f.Column)
		}
	}
	// A column's fields lie together.
	return slices.Compact(columns)
}
