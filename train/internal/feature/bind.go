package feature

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// ErrNoColumn begins the cause when a file lacks columns that a model needs.
var ErrNoColumn = errors.New("no column is called")

var errNoImageLabels = errors.New("no file of labels was found beside the images; data.idx_labels can name it")

// shapeOf returns the format of a sparse or an image file, and "" for a table.
func shapeOf(layout *source.Layout) source.Format {
	if layout.Sparse() || layout.Pixels > 0 {
		return layout.Format
	}
	return ""
}

// Shape returns the format that files must have, or nothing if any table will do, and the size of an image.
func (e *Encoding) Shape() (format source.Format, pixels int) {
	switch {
	case e.Sparse() && e.Fields[0].Name == string(source.LibSVM):
		return source.LibSVM, 0
	case e.Sparse():
		return source.LibFFM, 0
	case len(e.Vectors) > 0 && e.Vectors[0].Pixels:
		return source.IDX, e.Vectors[0].Width
	}
	return "", 0
}

func checkShape(layout *source.Layout, shape source.Format, pixels int) error {
	describe := func(f source.Format) string {
		if f == "" {
			return "a table"
		}
		return string(f)
	}
	if got := shapeOf(layout); got != shape {
		return fmt.Errorf("the file is %s, but the training data is %s", describe(got), describe(shape))
	}
	if layout.Pixels != pixels {
		return fmt.Errorf("the images have %d pixels, but those of the training data have %d", layout.Pixels, pixels)
	}
	return nil
}

// bind returns each column's cell in the records of a file, or -1 where the file can do without it.
func (e *Encoding) bind(file source.File, labelled bool) ([]int, error) {
	layout := file.Layout
	if labelled && layout.Format == source.IDX && file.Labels == "" {
		return nil, source.InFile(file.Path, errNoImageLabels)
	}
	byPosition := e.Unnamed || layout.Unnamed
	cells := e.bindByName(layout.Columns)
	if byPosition {
		var err error
		if cells, err = e.bindByPosition(layout, labelled); err != nil {
			return nil, source.InFile(file.Path, err)
		}
	}
	features, found, held := 0, 0, e.HeldColumns()
	for i, c := range e.Columns {
		if c.Role == RoleFeature && !held[i] {
			features++
			if cells[i] >= 0 {
				found++
			}
		}
	}
	nulls := nullColumns(layout)
	omitted := func(c Column) bool {
		return nulls.hasAround(c.Name) || omitsMissing(layout) && 2*found > features && !e.isTakenApart(c, layout)
	}
	var lacking []string
	for i, c := range e.Columns {
		if cells[i] < 0 && (c.Role == RoleFeature && !held[i] && !layout.Partial && !omitted(c) || c.Role == RoleLabel && labelled) {
			lacking = append(lacking, c.Name)
		}
	}
	if lacking != nil {
		return nil, source.InFile(file.Path, e.missingColumns(layout, lacking))
	}
	if byPosition {
		return cells, nil
	}
	return cells, source.InFile(file.Path, e.checkDuplicateNames(layout.Columns, cells))
}

// omitsMissing reports whether a format leaves out what it has no value for, so that a small file may never name a feature.
func omitsMissing(layout *source.Layout) bool {
	return layout.Format == source.TFRecord || layout.Format == source.JSONL
}

// nullColumns returns the columns that have only nulls and no type. A struct that is always null is written so, without its fields.
func nullColumns(layout *source.Layout) nameSet {
	nulls := nameSet{}
	for i, t := range layout.Types {
		if t.Kind == source.Null {
			nulls.add(layout.Columns[i : i+1])
		}
	}
	return nulls
}

// isTakenApart reports whether a file has columns nested within one that the training data had only as a whole.
func (e *Encoding) isTakenApart(whole Column, layout *source.Layout) bool {
	prefix := whole.Name + "."
	isPart := func(name string) bool { return strings.HasPrefix(name, prefix) }
	return slices.ContainsFunc(layout.Columns, isPart) && !slices.ContainsFunc(e.Columns, func(c Column) bool { return isPart(c.Name) })
}

// missingColumns also says where the training data had a column, if that was in its folders' names.
func (e *Encoding) missingColumns(layout *source.Layout, lacking []string) error {
	err := missingColumns(layout, lacking)
	for _, c := range e.Columns {
		if c.Folder && slices.Contains(lacking, c.Name) {
			return fmt.Errorf("%w. The training data has it in folders called %s", err, source.Show(c.Name+"=VALUE"))
		}
	}
	return err
}

func missingColumns(layout *source.Layout, lacking []string) error {
	return fmt.Errorf("%w %s; the columns are %s", ErrNoColumn, listNames(lacking), listNames(layout.Columns))
}

// bindByName matches exact names first and then folded ones. Columns that share a name are matched in order.
func (e *Encoding) bindByName(names []string) []int {
	cells := slices.Repeat([]int{-1}, len(e.Columns))
	used := make([]bool, len(names))
	for _, fold := range []func(string) string{func(name string) string { return name }, source.FoldName} {
		free := map[string][]int{}
		for cell, name := range names {
			if !used[cell] {
				free[fold(name)] = append(free[fold(name)], cell)
			}
		}
		for i, c := range e.Columns {
			if name := fold(c.Name); cells[i] < 0 && len(free[name]) > 0 {
				cells[i], free[name] = free[name][0], free[name][1:]
				used[cells[i]] = true
			}
		}
	}
	return cells
}

// checkDuplicateNames refuses a file that has a needed name more often than the training data had.
func (e *Encoding) checkDuplicateNames(names []string, cells []int) error {
	spare := map[string]int{}
	for _, name := range names {
		spare[name]++
	}
	for _, cell := range cells {
		if cell >= 0 {
			spare[names[cell]]--
		}
	}
	for i, cell := range cells {
		if cell >= 0 && e.Columns[i].Role != RoleIgnored && spare[names[cell]] > 0 {
			return fmt.Errorf("several columns are called %s", source.Quote(names[cell]))
		}
	}
	return nil
}

// bindByPosition matches the columns that come from folders by name, and the others in order.
func (e *Encoding) bindByPosition(layout *source.Layout, labelled bool) ([]int, error) {
	cells := e.bindByName(layout.Columns)
	own := len(layout.OwnColumns())
	var columns, free []int
	for i, c := range e.Columns {
		// A writer that partitions a table takes the key's column out of the files.
		movedToFolder := cells[i] >= own && own < len(e.Columns)
		if !c.Folder && !movedToFolder {
			cells[i] = -1
			columns = append(columns, i)
		}
	}
	taken := slices.Sorted(slices.Values(cells))
	for cell := range own {
		if _, isTaken := slices.BinarySearch(taken, cell); !isTaken {
			free = append(free, cell)
		}
	}
	if err := e.matchInOrder(cells, columns, free, layout, labelled); err != nil {
		return nil, err
	}
	return cells, nil
}

// matchInOrder gives some columns the free cells. It allows for the lack of all labels, a delimiter at the end of each line, and a first
// column called id.
func (e *Encoding) matchInOrder(cells, columns, free []int, layout *source.Layout, labelled bool) error {
	want, have := len(columns), len(free)
	type reading struct{ want, have, skip int }
	readings := []reading{{want, have, 0}}
	bare := reading{want, have, 0}
	if want > 0 && e.Columns[columns[want-1]].Empty {
		bare.want--
	}
	if layout.BlankLast {
		bare.have--
	}
	readings = append(readings, bare)
	if bare.want < want {
		slices.Reverse(readings)
	}
	if !layout.Unnamed && have > 0 && namesIndex(source.FoldName(layout.Columns[free[0]])) {
		readings = append(readings, reading{want, have - 1, 1})
	}
	isLabel := func(column int) bool { return e.Columns[column].Role == RoleLabel }
	labels := len(columns) - len(slices.DeleteFunc(slices.Clone(columns), isLabel))
	for _, absent := range []int{0, labels} {
		for _, r := range readings {
			if r.have != r.want-absent || absent > 0 && labelled {
				continue
			}
			free = free[r.skip:]
			for _, column := range columns[:r.want] {
				if absent == 0 || !isLabel(column) {
					cells[column], free = free[0], free[1:]
				}
			}
			return nil
		}
	}
	return fmt.Errorf(
		"there are %d columns where the training data has %d, label included, and without names in both they are matched by position",
		have, want)
}
