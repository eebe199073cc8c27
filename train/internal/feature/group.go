package feature

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// NoGroup stands in Rows.Groups for a row whose group is missing.
const NoGroup = 0

// WithGroup returns a copy whose labelled rows have Rows.Groups, by a column of the files. With "" they have none.
func (e *Encoding) WithGroup(column string) *Encoding {
	grouped := *e
	grouped.Group = column
	return &grouped
}

// ColumnName returns the name of a training column that is given by its number, as other files may have it in another place.
// Anything else is returned as it is.
func (e *Encoding) ColumnName(wanted string) string {
	names := e.names()
	i, err := findColumn(names, wanted)
	if err != nil || source.FoldName(names[i]) == source.FoldName(wanted) {
		return wanted
	}
	return names[i]
}

func (e *Encoding) names() []string {
	names := make([]string, len(e.Columns))
	for i, c := range e.Columns {
		names[i] = c.Name
	}
	return names
}

// checkGroup refuses a group that is no column of the training data, before that is scanned.
func (l *Learner) checkGroup(columns []string) error {
	if l.roles.Group == "" || isQuery(l.files[0].Layout, l.roles.Group) {
		return nil
	}
	if _, err := findColumn(columns, l.roles.Group); err != nil {
		return source.BadOption("group", err.Error())
	}
	return nil
}

func isQuery(layout *source.Layout, group string) bool {
	return layout.Sparse() && source.FoldName(group) == source.QueryName
}

// grouper turns the cells of the group's column into numbers.
type grouper struct {
	// cell is -1 in a file that has no value in the column, and so does not name it.
	cell int
	// query says that the groups are the queries of libsvm or libffm rows, which are no cells.
	query bool
	// category is the column's field, if the model reads it as a category. Its rules then say which spellings are one group.
	category *Field
}

// bindGroup finds the group's column in the encoder's file. The column may be a feature, an ignored one, or unknown to the model.
func (e *Encoder) bindGroup(path string) error {
	if !e.enc.GroupAnyTask && !slices.ContainsFunc(e.enc.Heads(), func(h Head) bool { return h.Task == Binary }) {
		return source.BadOption("group", fmt.Sprintf(
			"the metrics within groups need a binary label, and the task is %s, so it would have no effect", e.enc.Task))
	}
	if isQuery(e.layout, e.enc.Group) {
		e.group = &grouper{cell: -1, query: true}
		return nil
	}
	cell, err := e.findGroup()
	if err != nil {
		return source.BadOption("group", source.InFile(path, err).Error())
	}
	e.group = &grouper{cell: cell}
	column := slices.Index(e.cells, cell)
	if cell < 0 || column < 0 {
		return nil
	}
	if c := e.enc.Columns[column]; c.Role == RoleLabel {
		return source.BadOption("group", fmt.Sprintf("column %s is a label, so no group would have both classes", source.Show(c.Name)))
	}
	for i, f := range e.enc.Fields {
		if f.Kind == Categorical && f.Column == column {
			e.group.category = &e.enc.Fields[i]
		}
	}
	return nil
}

// findGroup looks among the model's columns first, because a file may have them in other places or under other names.
func (e *Encoder) findGroup() (cell int, err error) {
	names := e.enc.names()
	column, err := findColumn(names, e.enc.Group)
	known := err == nil && source.FoldName(names[column]) == source.FoldName(e.enc.Group)
	if known && (e.cells[column] >= 0 || omitsMissing(e.layout)) {
		return e.cells[column], nil
	}
	return e.FindCell(e.enc.Group)
}

// groupOf returns the hash of a record's group, or NoGroup.
func (e *Encoder) groupOf(r *source.Record) uint64 {
	var text []byte
	if e.group.query {
		text = r.At(r.Query)
	} else if e.group.cell >= 0 {
		text = r.Cell(e.group.cell)
	}
	if f := e.group.category; f != nil {
		if f.holdsNothing(text, e.enc.Missing) {
			return NoGroup
		}
		text, _ = f.spell(&e.scratch, text, e.layout.Decimal)
	} else {
		if e.lacksGroup(text) {
			return NoGroup
		}
		text = plainGroup(&e.scratch, text, e.layout.Decimal)
	}
	return max(hash(0, text), NoGroup+1)
}

// lacksGroup reports whether a cell is missing. In a file that tells strings from nulls, a word such as NA is a value.
func (e *Encoder) lacksGroup(cell []byte) bool {
	if e.layout.Type(e.group.cell).Kind == source.String {
		return len(cell) == 0 || slices.Contains(e.enc.Missing, string(cell))
	}
	return source.IsMissing(cell, e.enc.Missing)
}

// plainGroup spells a value of a column that the model has no rules for. It undoes only what programs do to a value as they save it:
// 7.0 is 7, and the style of a UUID or of true and false does not count. But 007 is not 7, nor is 1.10 the same as 1.1.
func plainGroup(scratch *[]byte, text []byte, mark source.Mark) []byte {
	if digits, ok := plainUUID(scratch, text); ok {
		return digits
	}
	point := "."
	if mark == source.Comma {
		point = ","
	}
	whole, cut := bytes.CutSuffix(bytes.TrimRight(text, "0"), []byte(point))
	if cut && isWhole(whole) && len(text)-len(whole) <= len(".00") {
		return whole
	}
	return plainBoolean(text)
}
