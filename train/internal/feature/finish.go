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

// Finish returns the encoding, once a record has been seen. If clean is false, some records may be
// bad rows, and only an [Encoder] can tell which.
func (l *Learner) Finish() (enc *Encoding, clean bool, err error) {
	if err := l.learnTask(); err != nil {
		return nil, false, err
	}
	if err := l.checkTypes(); err != nil {
		return nil, false, err
	}
	enc, clean = l.enc, l.labelsClean() && (l.weight < 0 || l.sound[l.weight]&allNumbers != 0)
	taken, verdicts := map[string]bool{}, l.decideAll()
	if err := l.decideShared(verdicts); err != nil {
		return nil, false, err
	}
	for i := range enc.Columns {
		if enc.Columns[i].Role == RoleFeature && l.pixels > 0 {
			enc.Vectors = append(enc.Vectors, Vector{Column: i, Width: l.pixels, Pixels: true})
		} else if enc.Columns[i].Role == RoleFeature {
			clean = l.adopt(i, verdicts[i], taken) && clean
		}
	}
	l.addSparseFields()
	if enc.Sparse() {
		enc.Indexes = &l.indexes
	}
	if enc.hasBuckets() {
		enc.Buckets = l.roles.Buckets
	}
	enc.sortFeatures()
	if len(enc.Fields)+len(enc.Vectors) == 0 {
		return nil, false, errors.New(l.whyNoFeatures())
	}
	if err := l.relateColumns(); err != nil {
		return nil, false, err
	}
	if l.stream {
		enc.leaveRoom()
	}
	return enc, clean, nil
}

// sortFeatures orders the fields and the vectors by name.
func (e *Encoding) sortFeatures() {
	slices.SortFunc(e.Fields, func(a, b Field) int { return compareNames(a.Name, b.Name) })
	slices.SortStableFunc(e.Vectors, func(a, b Vector) int {
		return compareNames(source.FoldName(e.Columns[a.Column].Name), source.FoldName(e.Columns[b.Column].Name))
	})
}

// decideAll judges the columns that may be features, several at a time.
func (l *Learner) decideAll() []verdict {
	verdicts := make([]verdict, len(l.enc.Columns))
	labels := l.sampleLabels()
	var group sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), 8)
	for first := range workers {
		group.Go(func() {
			var reader columnReader
			for i := first; i < len(verdicts) && l.pixels == 0; i += workers {
				if l.enc.Columns[i].Role == RoleFeature {
					verdicts[i] = l.judgeColumn(i, reader.read(&l.sample, i), labels)
				}
			}
		})
	}
	group.Wait()
	return verdicts
}

// judgeColumn returns a column's whole verdict. It overwrites the cells.
func (l *Learner) judgeColumn(column int, cells []sampledCell, labels *sampledLabels) verdict {
	different := tallied(cells)
	p := profileOf(dropMissing(cells, l.enc.Missing), dropMissing(slices.Clone(different), l.enc.Missing))
	v := l.decide(column, p, labels)
	if l.stream && l.stated[column] == "" && !l.isShared(column) {
		v = l.suitStream(column, p, v)
	}
	v.ascending = p.ascends()
	v.leak = labels.findLeak(p, &v)
	l.chooseSpelling(different, &v)
	v.baseline = l.baseline(different, &v)
	return v
}

// compareNames puts c2 before c10.
func compareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// adopt records a column's verdict, and reports whether all its cells are known to suit it.
func (l *Learner) adopt(column int, v verdict, taken map[string]bool) (clean bool) {
	c := &l.enc.Columns[column]
	c.Note, c.Empty, c.Leak, c.Baseline = v.note, v.empty, v.leak, v.baseline
	c.Ascending = v.ascending
	for _, f := range v.fields {
		f.Column, f.Name = column, fieldName(c.Name, f.Kind, len(v.fields) > 1, taken)
		l.enc.Fields = append(l.enc.Fields, f)
	}
	switch {
	case v.vector != nil:
		v.vector.Column = column
		l.enc.Vectors = append(l.enc.Vectors, *v.vector)
		return false
	case v.fields == nil:
		c.Role = RoleIgnored
	case v.fields[0].Kind == Map: // another file may hold something else in the column
		return false
	case v.fields[0].Kind == List:
		return !v.bracketed
	case v.fields[0].Kind == Numeric:
		return l.sound[column]&allNumbers != 0 && v.fields[0].Unit == ""
	case v.fields[0].Kind == Time, v.fields[0].Kind == Weekday:
		return l.sound[column]&allDates != 0 && cmp.Or(v.fields[0].Dates, v.fields[0].DottedDates) == source.UnknownOrder
	case v.fields[0].Numbers: // it may hold a number that is ambiguous
		return l.sound[column]&allNumbers != 0
	}
	return true
}

func (l *Learner) addSparseFields() {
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
