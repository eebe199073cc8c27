package feature

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train/internal/options"
	"github.com/muster/muster/train/internal/source"
)

// Roles is what a user stated about columns, each by its name or its number from 1.
type Roles options.Data

// findColumn returns the index of the column with the given name or number. A name wins over a number.
func findColumn(columns []string, wanted string) (int, error) {
	folded := source.FoldName(wanted)
	for _, same := range []func(string) bool{
		func(name string) bool { return name == wanted },
		func(name string) bool { return source.FoldName(name) == folded },
	} {
		if i := slices.IndexFunc(columns, same); i >= 0 && slices.ContainsFunc(columns[i+1:], same) {
			return 0, fmt.Errorf("several columns are called %s; give the number of one", source.Quote(wanted))
		} else if i >= 0 {
			return i, nil
		}
	}
	if n, err := strconv.Atoi(strings.TrimSpace(wanted)); err == nil && n >= 1 && n <= len(columns) {
		return n - 1, nil
	}
	return 0, fmt.Errorf("there is no column %s; %s", source.Quote(wanted), describeColumns(columns))
}

func describeColumns(columns []string) string {
	if slices.Equal(columns, source.Numbered(make([]string, len(columns)))) {
		return fmt.Sprintf("the data has no header, so give a number from 1 to %d", len(columns))
	}
	return "the columns are " + listNames(columns)
}

// allColumns returns the columns of the first file with names, and those that later files add.
func allColumns(files []source.File) (columns []string, unnamed bool) {
	known := map[string]bool{}
	for _, file := range files {
		if file.Layout.Unnamed {
			continue
		}
		start := len(columns)
		for _, name := range file.Layout.Columns {
			if !known[source.FoldName(name)] {
				columns = append(columns, name)
			}
		}
		for _, name := range columns[start:] {
			known[source.FoldName(name)] = true
		}
	}
	if columns == nil {
		return files[0].Layout.Columns, true
	}
	return columns, false
}

// assignRoles gives each column its stated role or kind. The others are features until the data says more.
func (l *Learner) assignRoles(columns []string, labelled bool) error {
	var labels []string
	switch {
	case Task(l.roles.Task) == Retrieval:
		if err := l.beginRetrieval(columns); err != nil {
			return err
		}
	case len(l.roles.Labels) > 0:
		// These have a row of their own below.
	case labelled || l.roles.Label != "":
		labels = []string{cmp.Or(l.roles.Label, source.LabelColumn)}
	default:
		return source.BadOption("label", "name the column to predict; "+describeColumns(columns))
	}
	for _, name := range columns {
		l.enc.Columns = append(l.enc.Columns, Column{Name: name, Role: RoleFeature})
	}
	var weight []string
	if l.roles.Weight != "" {
		weight = []string{l.roles.Weight}
	} else if labelled && slices.Contains(columns, source.WeightColumn) && !slices.Contains(l.roles.Ignore, source.WeightColumn) {
		weight = []string{source.WeightColumn}
	}
	l.stated = make([]Kind, len(columns))
	statedBy := make([]string, len(columns))
	for _, s := range []struct {
		option  string
		columns []string
		role    Role
		kind    Kind
	}{
		{"label", labels, RoleLabel, ""},
		{"labels", l.roles.headColumns(), RoleLabel, ""},
		{"weight", weight, RoleWeight, ""},
		{"ignore", l.roles.Ignore, RoleIgnored, ""},
		{"categorical", l.roles.Categorical, RoleFeature, Categorical},
		{"numeric", l.roles.Numeric, RoleFeature, Numeric},
		{"lists", l.roles.Lists, RoleFeature, List},
	} {
		for _, wanted := range s.columns {
			i, err := findColumn(columns, wanted)
			if err != nil {
				return source.BadOption(s.option, err.Error())
			}
			if other := statedBy[i]; other != "" && other != s.option {
				return source.BadOption(s.option, fmt.Sprintf("column %s is also named by data.%s", source.Show(columns[i]), other))
			}
			l.enc.Columns[i].Role, l.stated[i], statedBy[i] = s.role, s.kind, s.option
		}
	}
	if err := cmp.Or(l.assignIDs(columns), l.checkGroup(columns)); err != nil {
		return err
	}
	l.label, l.weight = l.enc.target(), l.enc.column(RoleWeight)
	return l.assignHeads(columns)
}
