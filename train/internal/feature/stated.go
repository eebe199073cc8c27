package feature

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

const noteRetired = "retired"

// notInModel stands for a column that the files have and the encoding lacks.
const notInModel = -1

// locate returns the index of the column that a user names, or notInModel. A number counts the columns of the files.
func (e *Encoding) locate(wanted string, files []source.File) (int, error) {
	names := make([]string, len(e.Columns))
	for i, c := range e.Columns {
		names[i] = c.Name
	}
	if slices.ContainsFunc(names, func(name string) bool { return source.FoldName(name) == source.FoldName(wanted) }) {
		return findColumn(names, wanted)
	}
	var first error
	for _, file := range files {
		cell, err := findColumn(file.Layout.Columns, wanted)
		if err == nil {
			return slices.Index(e.cellsIn(file.Layout), cell), nil
		}
		if first == nil {
			first = err
		}
	}
	return 0, first
}

// cellsIn is bind for a file that may lack columns. It returns nothing if positions cannot be matched, which reading the file reports.
func (e *Encoding) cellsIn(layout *source.Layout) []int {
	if !e.Unnamed && !layout.Unnamed {
		return e.bindByName(layout.Columns)
	}
	cells, _ := e.bindByPosition(layout, false)
	return cells
}

// Retire returns a copy that neither uses nor needs the named columns. The other fields keep their keys.
func (e *Encoding) Retire(columns []string, files []source.File) (*Encoding, error) {
	retired := *e
	retired.Columns = slices.Clone(e.Columns)
	for _, wanted := range columns {
		i, err := e.locate(wanted, files)
		switch {
		case err != nil:
			return nil, source.BadOption("ignore", err.Error())
		case i == notInModel || e.Columns[i].Role == RoleIgnored:
		case e.Columns[i].Role == RoleLabel:
			return nil, source.BadOption("ignore", fmt.Sprintf("column %s is the model's label", source.Show(e.Columns[i].Name)))
		case e.Task == Retrieval && e.Columns[i].Entity != "":
			c := e.Columns[i]
			return nil, source.BadOption("ignore", fmt.Sprintf("column %s is the model's %s", source.Show(c.Name), c.Entity))
		default:
			retired.Columns[i].Entity = ""
			retired.Columns[i].Role, retired.Columns[i].Note = RoleIgnored, noteRetired
		}
	}
	retired.Fields, retired.Retired = []Field{}, slices.Clip(e.Retired)
	for _, f := range e.Fields {
		if f.Kind == Sparse || retired.Columns[f.Column].Role == RoleFeature {
			retired.Fields = append(retired.Fields, f)
		} else {
			retired.Retired = append(retired.Retired, f.Name)
		}
	}
	isRetired := func(v Vector) bool { return retired.Columns[v.Column].Role != RoleFeature }
	retired.Vectors = slices.DeleteFunc(slices.Clone(e.Vectors), isRetired)
	if len(retired.Fields)+len(retired.Vectors) == 0 {
		return nil, source.BadOption("ignore", "it leaves the model no column to learn from")
	}
	return &retired, nil
}

// DenseColumns returns the column of each dense feature of a row.
func (e *Encoding) DenseColumns() (columns []int) {
	for _, f := range e.Fields {
		if f.Kind.dense() {
			columns = append(columns, f.Column)
		}
	}
	for _, v := range e.Vectors {
		columns = append(columns, slices.Repeat([]int{v.Column}, v.Width)...)
	}
	return columns
}

// CheckRoles refuses what a user states about columns, unless a saved model's encoding reads them that way.
func (e *Encoding) CheckRoles(roles Roles, files []source.File) error {
	for _, s := range []struct {
		option  string
		columns []string
		use     string
	}{
		{"label", numbersAmong(roles.Label), string(RoleLabel)},
		{"labels", roles.numberedLabels(), string(RoleLabel)},
		{"weight", numbersAmong(roles.Weight), string(RoleWeight)},
		{"ignore", roles.Ignore, string(RoleIgnored)},
		{"categorical", roles.Categorical, string(Categorical)},
		{"numeric", roles.Numeric, string(Numeric)},
		{"lists", roles.Lists, string(List)},
	} {
		for _, wanted := range s.columns {
			if err := e.checkUse(wanted, s.use, files); err != nil {
				return source.BadOption(s.option, err.Error())
			}
		}
	}
	return e.checkIDs(roles, files)
}

// numbersAmong keeps a label or a weight only if it is given by number, as a name is checked without the files.
func numbersAmong(column string) []string {
	if _, err := strconv.Atoi(strings.TrimSpace(column)); err != nil {
		return nil
	}
	return []string{column}
}

func (e *Encoding) checkUse(wanted, use string, files []source.File) error {
	uses := e.uses()
	agrees := func(i int) bool {
		isVector := slices.ContainsFunc(e.Vectors, func(v Vector) bool { return v.Column == i })
		// A column with keys beside its buckets is categorical, but data.numeric would take those keys away.
		hasKeys := uses[i] == useBoth && use == string(Categorical)
		return uses[i] == use || isVector && use == string(Numeric) || hasKeys
	}
	// The options that trained the model stay valid for files that lack its label, or have another order.
	if n, err := strconv.Atoi(strings.TrimSpace(wanted)); err == nil && n >= 1 && n <= len(uses) && agrees(n-1) {
		return nil
	}
	i, err := e.locate(wanted, files)
	switch {
	case err != nil:
		return err
	case i == notInModel && use == string(RoleIgnored):
		return nil
	case i == notInModel:
		return fmt.Errorf("the saved model has no column %s: add it in a job with --init-from", source.Show(wanted))
	case !agrees(i):
		return fmt.Errorf("the saved model has column %s as %s, not as %s, and its weights depend on that: train a new model to change it",
			source.Show(e.Columns[i].Name), uses[i], use)
	}
	return nil
}

// CheckBuckets refuses a stated number of buckets that the encoding's numbers were not cut into. 0 states none.
func (e *Encoding) CheckBuckets(stated int) error {
	switch {
	case stated == 0 || stated == e.Buckets:
		return nil
	case !e.hasBuckets():
		return source.BadOption("buckets", "no column is numeric or a date, so it would have no effect")
	case e.Buckets == 0 && e.mayHaveBuckets(stated):
		return nil
	}
	return source.BadOption("buckets", fmt.Sprintf(
		"the saved model's numbers were not cut into %d buckets, and its weights depend on that: train a new model to change it", stated))
}

func (e *Encoding) hasBuckets() bool {
	return slices.ContainsFunc(e.Fields, func(f Field) bool { return f.Kind.dense() })
}

// mayHaveBuckets judges by the edges, for a model that does not record the number. Ties merge
// quantiles, so a field may have fewer buckets than were asked for, though seldom do all have half as many.
func (e *Encoding) mayHaveBuckets(stated int) bool {
	most := 0
	for _, f := range e.Fields {
		buckets := len(f.Edges) + 1
		switch {
		case !f.Kind.dense():
		case buckets >= f.Distinct:
			// Each value has a bucket of its own.
			if f.Distinct > 2*stated {
				return false
			}
		case f.Distinct <= stated:
			return false
		default:
			most = max(most, buckets)
		}
	}
	return most == 0 || most <= stated && 2*most > stated
}
