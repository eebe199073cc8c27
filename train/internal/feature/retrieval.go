package feature

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// Retrieval is the task of finding a user's items. Every row is a positive pair, and has the label 1.
// No column is the label, and the item's column takes its place wherever the data is judged by what is to be predicted.
const Retrieval Task = "retrieval"

// DescribesItem reports whether a column belongs to the item's side of a pair. All other features describe the user and the moment.
func (c Column) DescribesItem() bool { return c.Entity == EntityItem || c.OfItem }

// ItemColumns lists the features that describe the item, its id among them.
func (e *Encoding) ItemColumns() (columns []int) {
	for i, c := range e.Columns {
		if c.Role == RoleFeature && c.DescribesItem() {
			columns = append(columns, i)
		}
	}
	return columns
}

// MaxItemBytes bounds an item in Rows.Items. A row with a longer one is bad.
const MaxItemBytes = 256

// WithItemTexts returns a copy whose labelled rows have Rows.Items, if its task is retrieval.
func (e *Encoding) WithItemTexts() *Encoding {
	with := *e
	with.ItemTexts = e.Task == Retrieval
	return &with
}

// itemText returns a record's item as it is written, if that is wanted.
func (e *Encoder) itemText(r *source.Record) (text, cause string) {
	if e.item < 0 {
		return "", ""
	}
	cell := e.fields[e.item].cellOf(r)
	if len(cell) > MaxItemBytes {
		const tooLong = "the item, column %s, has %d bytes, and the limit in a stream is %d"
		return "", fmt.Sprintf(tooLong, source.Show(e.enc.Label()), len(cell), MaxItemBytes)
	}
	return string(cell), ""
}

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
	case l.roles.User == "" && len(l.roles.Shares) == 0:
		const problem = "retrieval needs the column of users, or a history that --shares the item's values; "
		return source.BadOption("user", problem+describeColumns(columns))
	case l.roles.Item == "":
		return source.BadOption("item", "retrieval needs the column of items; "+describeColumns(columns))
	}
	l.enc.Task = Retrieval
	return nil
}

// setTimeAside keeps the column of data.time out of a retrieval model, unless its kind is stated. A file of users has no such column.
func (l *Learner) setTimeAside(columns []string) {
	if l.enc.Task != Retrieval || l.roles.Time == "" {
		return
	}
	column, err := findColumn(columns, l.roles.Time)
	if err != nil || l.stated[column] != "" || l.isShared(column) {
		return
	}
	if c := &l.enc.Columns[column]; c.Role == RoleFeature {
		c.Role, c.Note = RoleIgnored, "the time"
	}
}

// noteOutcome marks a column of retrieval that may say what came of each row, as the label of a log of impressions does.
const noteOutcome = "yes or no"

// noteOutcomes marks the columns that say yes or no, and belong to neither the user nor the item.
func (l *Learner) noteOutcomes() {
	if l.enc.Task != Retrieval {
		return
	}
	user := l.enc.entityColumn(EntityUser)
	ofUser := func(column int) bool { return user >= 0 && l.sampledValues(user).determines(l.sampledValues(column)) }
	for column := range l.enc.Columns {
		c := &l.enc.Columns[column]
		if c.Role == RoleFeature && c.Note == "" && !c.OfItem && l.saysYesOrNo(column) && !ofUser(column) {
			c.Note = noteOutcome
		}
	}
}

func (l *Learner) saysYesOrNo(column int) bool {
	var yes, no bool
	for _, c := range l.sample.column(column, l.enc.Missing) {
		switch word := strings.ToLower(string(c.text)); {
		case slices.Contains([]string{"1", "1.0", "true", "t", "yes", "y"}, word):
			yes = true
		case slices.Contains([]string{"0", "0.0", "-1", "false", "f", "no", "n"}, word):
			no = true
		default:
			return false
		}
	}
	return yes && no
}

// describeOutcomes returns a line about the features that [Learner.noteOutcomes] marked, if there are any.
func (e *Encoding) describeOutcomes() []string {
	var names []string
	for _, c := range e.Columns {
		if c.Role == RoleFeature && c.Note == noteOutcome {
			names = append(names, c.Name)
		}
	}
	if names == nil {
		return nil
	}
	return []string{"likely label (retrieval takes even the rows that say no for positives; if it tells what came of a row, " +
		"keep only the rows that say yes, and name it in --ignore): " + listNames(names)}
}

// checkItems refuses data that leaves retrieval nothing to choose between.
func (l *Learner) checkItems() error {
	if len(l.labels.byKey) > 1 || l.labels.overflow {
		return nil
	}
	column := source.Show(l.enc.Label())
	return source.BadOption("item", fmt.Sprintf("column %s holds fewer than two different items, so there is nothing to learn", column))
}

// checkUserSide refuses retrieval that has nothing to tell one user from another. Only data without a column of users can be so.
func (e *Encoding) checkUserSide() error {
	ofUser := func(c Column) bool { return c.Role == RoleFeature && !c.DescribesItem() }
	if e.Task != Retrieval || slices.ContainsFunc(e.Columns, ofUser) {
		return nil
	}
	return source.BadOption("user", "the item determines every other column, so none describes the user: name the column of users")
}

// checkPair checks the user and the item of a retrieval encoding that was loaded from a file.
func (e *Encoding) checkPair() error {
	holdsID := func(field int) bool { return field >= 0 && e.Fields[field].Kind == Categorical }
	user := e.entityColumn(EntityUser)
	if !holdsID(e.ItemField()) || user >= 0 && !holdsID(e.UserField()) {
		return errors.New("retrieval lacks the user or the item")
	}
	if user >= 0 && e.Columns[user].OfItem || e.column(RoleLabel) >= 0 {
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
	rows := "every row is a positive"
	if e.UserField() < 0 {
		rows += " and no column names the user"
	}
	return fmt.Sprintf("retrieval, where %s; the user's tower has %s; the item's has %s", rows, listNames(ofUser), listNames(ofItem))
}
