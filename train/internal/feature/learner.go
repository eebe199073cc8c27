package feature

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/muster/muster/train/internal/source"
)

// soundness says what every cell of a column has been so far, where it had a value.
type soundness uint8

const (
	allNumbers soundness = 1 << iota
	allDates
)

// Learner watches every training record and then decides the [Encoding]. Its memory is bounded.
//
// Columns are judged by a sample. Of the other rows it notes only enough to tell that none is bad.
type Learner struct {
	roles Roles
	enc   *Encoding
	// stated has the kind that the user gave each column, if any.
	stated        []Kind
	label, weight int
	// shape is the sparse format or IDX, or empty for a table.
	shape  source.Format
	pixels int

	sample sample
	labels labelCounts
	sound  []soundness
	// largest has the largest magnitude in each sparse field.
	largest []float64

	// These belong to the current file. cells has each column's cell, or -1 where that is not needed.
	layout  *source.Layout
	cells   []int
	watched []int
}

// NewLearner returns a learner for some files, of which there is at least one.
func NewLearner(files []source.File, roles Roles) (*Learner, error) {
	roles.Buckets = cmp.Or(roles.Buckets, defaultBuckets)
	columns, unnamed := allColumns(files)
	first := files[0].Layout
	l := &Learner{
		roles: roles, enc: &Encoding{Version: Version, Unnamed: unnamed, Missing: roles.Missing, Fields: []Field{}},
		shape: shapeOf(first), pixels: first.Pixels,
		sample: newSample(), labels: labelCounts{byKey: map[string]*tally{}, bySpelling: map[string]*tally{}},
		sound: slices.Repeat([]soundness{allNumbers | allDates}, len(columns)),
	}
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

// Begin says which file the next records come from.
func (l *Learner) Begin(file source.File) (err error) {
	if file.Layout == l.layout {
		return nil
	}
	if err := checkShape(file.Layout, l.shape, l.pixels); err != nil {
		return source.InFile(file.Path, err)
	}
	if l.cells, err = l.enc.bind(file, true); err != nil {
		return err
	}
	if w := l.weight; w >= 0 && l.cells[w] < 0 {
		return source.InFile(file.Path, missingColumns(file.Layout, []string{l.enc.Columns[w].Name}))
	}
	l.layout, l.watched = file.Layout, l.watched[:0]
	clear(l.labels.bySpelling)
	for i, c := range l.enc.Columns {
		if c.Role == RoleIgnored || l.pixels > 0 && c.Role == RoleFeature {
			l.cells[i] = -1
		}
		if l.cells[i] >= 0 && l.sound[i] != 0 {
			l.watched = append(l.watched, i)
		}
	}
	return nil
}

// Observe takes the next record.
func (l *Learner) Observe(r *source.Record) {
	if l.sample.wants(l.sample.seen) {
		l.sample.keep(l.sample.seen, r, l.layout, l.cells)
	}
	l.sample.seen++
	l.labels.add(r.Cell(l.cells[l.label]), l.layout.Decimal, l.enc.Missing)
	for i := 0; i < len(l.watched); i++ {
		column := l.watched[i]
		cell := r.Cell(l.cells[column])
		if l.sound[column] == allNumbers && column != l.label && column != l.weight && source.FewDigits(cell) {
			continue
		}
		if !l.watch(column, cell) {
			l.watched = slices.Delete(l.watched, i, i+1)
			i--
		}
	}
	for _, e := range r.Entries {
		for e.Field >= len(l.largest) {
			l.largest = append(l.largest, 0)
		}
		l.largest[e.Field] = max(l.largest[e.Field], math.Abs(e.Value))
	}
}

// watch notes what a cell is, and reports whether its column is still worth watching.
func (l *Learner) watch(column int, cell []byte) bool {
	sound := &l.sound[column]
	switch {
	case source.IsMissing(cell, l.enc.Missing):
		if column == l.weight || column == l.label {
			*sound = 0
		}
	case len(cell) <= 20 && source.AllDigits(cell):
		*sound &= allNumbers
	default:
		x, v := source.ParseNumber(cell, l.layout.Decimal)
		if v != source.Valid || !fitsFloat32(x) || column == l.weight && x < 0 {
			*sound &^= allNumbers
		}
		if *sound&allDates != 0 {
			if _, v := source.ParseDate(cell, l.layout.Dates); v != source.Valid {
				*sound &^= allDates
			}
		}
	}
	return *sound != 0
}

// Finish returns the encoding, once a record has been seen. If clean is false, some records may be
// bad rows, and only an [Encoder] can tell which.
func (l *Learner) Finish() (enc *Encoding, clean bool, err error) {
	if err := l.learnTask(); err != nil {
		return nil, false, err
	}
	enc, clean = l.enc, l.labelsClean() && (l.weight < 0 || l.sound[l.weight]&allNumbers != 0)
	taken := map[string]bool{}
	for i := range enc.Columns {
		if enc.Columns[i].Role == RoleFeature && l.pixels > 0 {
			enc.Vectors = append(enc.Vectors, Vector{Column: i, Width: l.pixels, Pixels: true})
		} else if enc.Columns[i].Role == RoleFeature {
			clean = l.adopt(i, l.decide(i), taken) && clean
		}
	}
	l.addSparseFields()
	slices.SortFunc(enc.Fields, func(a, b Field) int { return compareNames(a.Name, b.Name) })
	slices.SortStableFunc(enc.Vectors, func(a, b Vector) int {
		return compareNames(source.FoldName(enc.Columns[a.Column].Name), source.FoldName(enc.Columns[b.Column].Name))
	})
	if len(enc.Fields)+len(enc.Vectors) == 0 {
		return nil, false, errors.New(l.whyNoFeatures())
	}
	return enc, clean, nil
}

// compareNames puts c2 before c10.
func compareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// adopt records a column's verdict, and reports whether all its cells are known to suit it.
func (l *Learner) adopt(column int, v verdict, taken map[string]bool) (clean bool) {
	c := &l.enc.Columns[column]
	c.Note = v.note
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
		return l.sound[column]&allDates != 0 && v.fields[0].Dates == source.UnknownOrder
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
