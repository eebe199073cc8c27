package feature

import (
	"cmp"

	"github.com/muster/muster/train/internal/source"
)

// Learner decides the [Encoding] of training data. Its memory is bounded.
//
// It judges columns by a sample of the rows, and by a few facts about all of them. Each row must be shown to a [Watcher], whose digest is
// then given to [Learner.Add]. The watcher may be that of another learner, on another machine, that was made from the first file of
// each layout.
type Learner struct {
	roles Roles
	enc   *Encoding
	// stated has the kind that the user gave each column, if any.
	stated        []Kind
	label, weight int
	// headColumns has the columns of data.labels, in its order. label is then the leftmost of them.
	headColumns []int
	// owners has, for each column that shares values, the column that they belong to.
	owners map[int]int
	// shape is the sparse format or IDX, or empty for a table.
	shape  source.Format
	pixels int
	// stream says that the rows are the first of a stream.
	stream bool

	files []source.File
	// bindings has, for each layout, each column's cell, or -1 where that is not needed.
	bindings map[*source.Layout][]int

	sample sample
	findings
}

// NewLearner returns a learner for some files, of which there is at least one.
func NewLearner(files []source.File, roles Roles) (*Learner, error) {
	roles.Buckets = cmp.Or(roles.Buckets, defaultBuckets)
	columns, unnamed := allColumns(files)
	first := files[0].Layout
	l := &Learner{
		roles: roles,
		enc:   &Encoding{Version: Version, Unnamed: unnamed, Missing: roles.Missing, Charset: roles.Encoding, Fields: []Field{}},
		shape: shapeOf(first), pixels: first.Pixels,
		files: files, bindings: map[*source.Layout][]int{},
		sample: newSample(), findings: newFindings(len(columns)),
	}
	l.enc.Decimal = commonMark(files).Name()
	if l.pixels > 0 && files[0].Labels == "" {
		return nil, source.InFile(files[0].Path, errNoImageLabels)
	}
	if err := l.assignRoles(columns, l.shape != ""); err != nil {
		return nil, err
	}
	l.markFolders(files)
	for _, file := range files { // a file that does not fit is named before any is read
		if err := l.bindFile(file); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// commonMark returns the decimal mark of the delimited files that have one, unless they disagree.
func commonMark(files []source.File) (common source.Mark) {
	for _, file := range files {
		switch mark := file.Layout.Decimal; {
		case file.Layout.Format != source.Delimited || mark == source.UnknownMark:
		case common != source.UnknownMark && mark != common:
			return source.UnknownMark
		default:
			common = mark
		}
	}
	return common
}

// bindFile finds the columns' cells in a file.
func (l *Learner) bindFile(file source.File) error {
	if l.bindings[file.Layout] != nil {
		return nil
	}
	if err := checkShape(file.Layout, l.shape, l.pixels); err != nil {
		return source.InFile(file.Path, err)
	}
	cells, err := l.enc.bind(file, true)
	if err != nil {
		return err
	}
	if w := l.weight; w >= 0 && cells[w] < 0 {
		return source.InFile(file.Path, missingColumns(file.Layout, []string{l.enc.Columns[w].Name}))
	}
	for i, c := range l.enc.Columns {
		if c.Role == RoleIgnored || l.pixels > 0 && c.Role == RoleFeature {
			cells[i] = -1
		}
	}
	l.bindings[file.Layout] = cells
	return nil
}
