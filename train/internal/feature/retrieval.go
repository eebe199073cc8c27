package feature

import (
	"errors"
	"fmt"

	"github.com/muster/muster/train/internal/source"
)

// Retrieval is the task of finding a user's items. Every row is a positive pair, and has the label 1.
// No column is the label, and the item's column takes its place wherever the data is judged by what is to be predicted.
const Retrieval Task = "retrieval"

// DescribesItem reports whether a column belongs to the item's side of a pair. All other features describe the user and the moment.
func (c Column) DescribesItem() bool { return c.Entity == EntityItem || c.OfItem }

// target returns the first column that the model predicts, or -1.
func (e *Encoding) target() int {
	if e.Task == Retrieval {
		return e.entityColumn(EntityItem)
	}
	return e.column(RoleLabel)
}

// beginRetrieval refuses roles that retrieval cannot be learned with.
func (l *Learner) beginRetrieval(columns []string) error {
	switch {
	case l.shape != "":
		return source.BadOption("task", fmt.Sprintf("retrieval needs a table of users and items, and the data is %s", l.shape))
	case l.roles.User == "" && l.roles.Item == "":
		return source.BadOption("task", "retrieval needs --user and --item; "+describeColumns(columns))
	case l.roles.User == "":
		return source.BadOption("user", "retrieval needs the column of users; "+describeColumns(columns))
	case l.roles.Item == "":
		return source.BadOption("item", "retrieval needs the column of items; "+describeColumns(columns))
	}
	l.enc.Task = Retrieval
	return nil
}

// checkItems refuses data that leaves retrieval nothing to choose between.
func (l *Learner) checkItems() error {
	if len(l.labels.byKey) > 1 || l.labels.overflow {
		return nil
	}
	column := source.Show(l.enc.Label())
	return source.BadOption("item", fmt.Sprintf("column %s holds fewer than two different items, so there is nothing to learn", column))
}

// checkPair checks the user and the item of a retrieval encoding that was loaded from a file.
func (e *Encoding) checkPair() error {
	for _, field := range []int{e.UserField(), e.ItemField()} {
		if field < 0 || e.Fields[field].Kind != Categorical {
			return errors.New("retrieval lacks the user or the item")
		}
	}
	if e.Columns[e.entityColumn(EntityUser)].OfItem || e.column(RoleLabel) >= 0 {
		return errors.New("retrieval has a label, or a user that belongs to the item")
	}
	return nil
}

// readItem is [labeller.read] for retrieval. A row may lack its user, but not its item.
func (l *labeller) readItem(cell []byte) (label float32, cause string) {
	if l.item.holdsNothing(cell, l.enc.Missing) {
		return 0, fmt.Sprintf("the item, column %s, is missing", source.Show(l.enc.Label()))
	}
	return 1, ""
}

// describeTowers names the columns on each side of a pair.
func (e *Encoding) describeTowers() string {
	var ofUser, ofItem []string
	for _, c := range e.Columns {
		switch {
		case c.Role != RoleFeature:
		case c.DescribesItem():
			ofItem = append(ofItem, c.Name)
		default:
			ofUser = append(ofUser, c.Name)
		}
	}
	return fmt.Sprintf("retrieval, where every row is a positive; the user's tower has %s; the item's has %s",
		listNames(ofUser), listNames(ofItem))
}
