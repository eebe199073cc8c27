package feature

import (
	"cmp"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/muster/muster/train/internal/source"
)

// Learner decides the [Encoding] of training data. Its memory is bounded.
//
// It judges columns by a sample of the rows. Beside that, each row must be shown to one of its watchers.
type Learner struct {
	roles Roles
	enc   *Encoding
	// stated has the kind that the user gave each column, if any.
	stated        []Kind
	label, weight int
	// shape is the sparse format or IDX, or empty for a table.
	shape  source.Format
	pixels int

	sample   sample
	watchers []*Watcher
	// findings are those of all watchers, once they are done.
	findings
	binding
}

// binding belongs to the current file.
type binding struct {
	layout *source.Layout
	// cells has each column's cell, or -1 where that is not needed.
	cells []int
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
		sample: newSample(), findings: newFindings(len(columns)),
	}
	l.enc.Decimal = commonMark(files).Name()
	if l.pixels > 0 && files[0].Labels == "" {
		return nil, source.InFile(files[0].Path, errNoImageLabels)
	}
	if err := l.assignRoles(columns, l.shape != ""); err != nil {
		return nil, err
	}
	for _, file := range files { // a file that does not fit is named before any is read
		if err := l.Begin(file); err != nil {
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

// Begin says which file the next rows come from.
func (l *Learner) Begin(file source.File) error {
	if file.Layout == l.layout {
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
	l.binding = binding{file.Layout, cells}
	for _, w := range l.watchers {
		w.begin()
	}
	return nil
}

// Count counts the next row of the data, and reports whether it must be given to [Learner.Keep].
func (l *Learner) Count() bool {
	l.sample.seen++
	return l.sample.wants(l.sample.seen - 1)
}

// Keep adds the row that was last counted to the sample.
func (l *Learner) Keep(r *source.Record) { l.sample.keep(l.sample.seen-1, r, l.layout, l.cells) }

// Finish returns the encoding, once a record has been seen. If clean is false, some records may be
// bad rows, and only an [Encoder] can tell which.
func (l *Learner) Finish() (enc *Encoding, clean bool, err error) {
	for _, w := range l.watchers {
		l.merge(&w.findings)
	}
	if err := l.learnTask(); err != nil {
		return nil, false, err
	}
	enc, clean = l.enc, l.labelsClean() && (l.weight < 0 || l.sound[l.weight]&allNumbers != 0)
	taken, verdicts := map[string]bool{}, l.decideAll()
	for i := range enc.Columns {
		if enc.Columns[i].Role == RoleFeature && l.pixels > 0 {
			enc.Vectors = append(enc.Vectors, Vector{Column: i, Width: l.pixels, Pixels: true})
		} else if enc.Columns[i].Role == RoleFeature {
			clean = l.adopt(i, verdicts[i], taken) && clean
		}
	}
	l.addSparseFields()
	if enc.hasBuckets() {
		enc.Buckets = l.roles.Buckets
	}
	slices.SortFunc(enc.Fields, func(a, b Field) int { return compareNames(a.Name, b.Name) })
	slices.SortStableFunc(enc.Vectors, func(a, b Vector) int {
		return compareNames(source.FoldName(enc.Columns[a.Column].Name), source.FoldName(enc.Columns[b.Column].Name))
	})
	if len(enc.Fields)+len(enc.Vectors) == 0 {
		return nil, false, errors.New(l.whyNoFeatures())
	}
	return enc, clean, nil
}

// decideAll judges the columns that may be features, several at a time.
func (l *Learner) decideAll() []verdict {
	verdicts := make([]verdict, len(l.enc.Columns))
	var group sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), 8)
	for first := range workers {
		group.Go(func() {
			for i := first; i < len(verdicts) && l.pixels == 0; i += workers {
				if l.enc.Columns[i].Role == RoleFeature {
					verdicts[i] = l.decide(i)
				}
			}
		})
	}
	group.Wait()
	return verdicts
}

// compareNames puts c2 before c10.
func compareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// adopt records a column's verdict, and reports whether all its cells are known to suit it.
func (l *Learner) adopt(column int, v verdict, taken map[string]bool) (clean bool) {
	c := &l.enc.Columns[column]
	c.Note, c.Empty = v.note, v.empty
	for _, f := range v.fields {
		f.Column, f.Name = column, fieldName(c.Name, f.Kind, taken)
		l.enc.Fields = append(l.enc.Fields, f)
	}
	switch {
	case v.vector != nil:
		v.vector.Column = column
		l.enc.Vectors = append(l.enc.Vectors, *v.vector)
		return false
	case v.fields == nil:
		c.Role = RoleIgnored
	case v.fields[0].Kind == Numeric:
		return l.sound[column]&allNumbers != 0 && v.fields[0].Unit == ""
	case v.fields[0].Kind == Time:
		return l.sound[column]&allDates != 0 && cmp.Or(v.fields[0].Dates, v.fields[0].DottedDates) == source.UnknownOrder
	case v.fields[0].Numbers: // it may hold a number that is ambiguous
		return l.sound[column]&allNumbers != 0
	}
	return true
}

func (l *Learner) addSparseFields() {
	const logFrom = 10
	for number, largest := range l.largest {
		name := string(source.LibSVM)
		if l.shape == source.LibFFM {
			name = "field" + strconv.Itoa(number)
		}
		if largest > 0 {
			l.enc.Fields = append(l.enc.Fields, Field{Name: name, Kind: Sparse, Column: number, Scale: Scale{Log: largest > logFrom}})
		}
	}
}

func (l *Learner) whyNoFeatures() string {
	why := "the data has no column to learn from"
	notes := map[string][]string{}
	for _, c := range l.enc.Columns {
		if c.Note != "" {
			notes[c.Note] = append(notes[c.Note], c.Name)
		}
	}
	for _, note := range slices.Sorted(maps.Keys(notes)) {
		why += "; ignored (" + note + "): " + listNames(notes[note])
	}
	return why
}
