package feature

import "slices"

// Narrow returns an encoding that reads only some of the feature columns, so that a file need not have the others.
// [Encoding.Carry] turns its rows into this one's.
//
// Where columns are matched by position, a file must still have a place for each of the others, unless alone is set.
func (e *Encoding) Narrow(columns []int, alone bool) *Encoding {
	narrow := *e
	narrow.Columns, narrow.Fields, narrow.Vectors = nil, nil, nil
	places := map[int]int{}
	for i, c := range e.Columns {
		switch {
		case slices.Contains(columns, i):
			places[i] = len(narrow.Columns)
		case alone:
			continue
		case c.Role != RoleLabel:
			c.Role, c.Baseline = RoleIgnored, nil
		}
		narrow.Columns = append(narrow.Columns, c)
	}
	for _, f := range e.Fields {
		if place, kept := places[f.Column]; kept {
			f.Column = place
			narrow.Fields = append(narrow.Fields, f)
		}
	}
	for _, v := range e.Vectors {
		if place, kept := places[v.Column]; kept {
			v.Column = place
			narrow.Vectors = append(narrow.Vectors, v)
		}
	}
	return &narrow
}

// HoldsTimes reports whether a column has dates, or numbers that look like times since 1970.
func (e *Encoding) HoldsTimes(column int) bool {
	return slices.ContainsFunc(e.Fields, func(f Field) bool {
		return f.Column == column && (f.Kind == Time || f.Kind == Numeric && f.holdsTimes())
	})
}
