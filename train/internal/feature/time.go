package feature

import (
	"fmt"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// checkTime refuses a data.time that names no column by which rows can be held out, before any row is read.
func (l *Learner) checkTime(columns []string) error {
	if l.roles.Time == "" {
		return nil
	}
	column, err := findColumn(columns, l.roles.Time)
	if err == nil && l.enc.Columns[column].Role == RoleLabel {
		err = fmt.Errorf("column %s is the label", source.Show(columns[column]))
	}
	if err != nil {
		return source.BadOption("time", err.Error())
	}
	return nil
}

// FindColumn returns the index of the column with the given name or number.
func FindColumn(columns []string, wanted string) (int, error) { return findColumn(columns, wanted) }

// DateOrders returns how the training data wrote the dates of a column, for a file that does not show its own way.
func (e *Encoding) DateOrders(column string) source.Orders {
	orders := source.Orders{Plain: e.Dates, Dotted: e.Dates}
	for _, f := range e.Fields {
		if f.Kind != Sparse && source.FoldName(e.Columns[f.Column].Name) == source.FoldName(column) {
			orders = orders.Or(source.Orders{Plain: f.Dates, Dotted: f.DottedDates})
		}
	}
	return orders
}

// ascends reports whether the data is sorted by a column's numbers, and these are too many for that to be an accident.
func (p *profile) ascends() bool {
	const fewest = 8
	return p.distinct >= fewest && len(p.numbers) == len(p.cells) && slices.IsSorted(p.numbers)
}

// LikelyTime returns the name of a feature that may say when each row happened, or "". Dates and counts of the time since 1970
// come first, and among those one that the data is sorted by.
func (e *Encoding) LikelyTime() string {
	name, best := "", 0
	for _, f := range e.Fields {
		if f.Kind == Sparse || e.Columns[f.Column].Entity != "" {
			continue
		}
		signs := 0
		if f.Kind == Time || f.Kind == Numeric && f.holdsTimes() {
			signs += 2
		}
		if e.Columns[f.Column].Ascending {
			signs++
		}
		if signs > best {
			name, best = e.Columns[f.Column].Name, signs
		}
	}
	return name
}
