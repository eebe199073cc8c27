package feature

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/muster/muster/train/internal/source"
)

const (
	secondsPerDay = 24 * 60 * 60
	// sparseClip bounds a sparse value that is far beyond any in the training data.
	sparseClip = 1000
)

// Encoder applies an [Encoding] to the records of files with one layout. It is not safe for concurrent use.
type Encoder struct {
	enc    *Encoding
	layout *source.Layout
	cells  []int
	fields []boundField
	// sparse has the field for each libffm field number, or nil.
	sparse []*boundField
	// labeller is nil if labels are not wanted.
	labeller      *labeller
	label, weight int
	scratch       []byte
}

// boundField is a field with its cell and the keys that can be worked out ahead.
type boundField struct {
	*Field
	number                uint16
	cell                  int
	seed, missing, common uint64
	// numbered has the key of each bucket, weekday or hour.
	numbered []uint64
}

// NewEncoder matches a file's columns with those of the encoding. With labelled, rows get labels and weights.
func NewEncoder(enc *Encoding, file source.File, labelled bool) (*Encoder, error) {
	if shape, pixels := enc.Shape(); file.Layout.Format != "" {
		if err := checkShape(file.Layout, shape, pixels); err != nil {
			return nil, source.InFile(file.Path, err)
		}
	}
	cells, err := enc.bind(file, labelled)
	if err != nil {
		return nil, err
	}
	e := &Encoder{enc: enc, layout: file.Layout, cells: cells, label: enc.column(RoleLabel), weight: enc.column(RoleWeight)}
	if labelled {
		e.labeller = newLabeller(enc, file.Layout.Decimal)
	}
	for i := range enc.Fields {
		f := bindField(&enc.Fields[i], i)
		if f.Kind != Sparse {
			f.cell = cells[f.Column]
			e.fields = append(e.fields, f)
			continue
		}
		for f.Column >= len(e.sparse) {
			e.sparse = append(e.sparse, nil)
		}
		e.sparse[f.Column] = &f
	}
	return e, nil
}

func bindField(field *Field, number int) boundField {
	f := boundField{Field: field, number: uint16(number), seed: field.seed()}
	f.missing, f.common = hash(f.seed, nil), hash(f.seed, []byte("common"))
	count := 0
	switch f.Kind {
	case Numeric, Time:
		count = len(f.Edges) + 1
	case Weekday, Hour:
		count = 24
	}
	f.numbered = make([]uint64, count)
	for i := range f.numbered {
		f.numbered[i] = hash(f.seed, []byte(strconv.Itoa(i)))
	}
	return f
}

// FindCell returns a column's place in a record. A file without names borrows those of the training data.
func (e *Encoder) FindCell(name string) (int, error) {
	names := e.layout.Columns
	if e.layout.Unnamed && !e.enc.Unnamed {
		names = slices.Clone(names)
		for i, cell := range e.cells {
			if cell >= 0 {
				names[cell] = e.enc.Columns[i].Name
			}
		}
	}
	return FindColumn(names, name)
}

// Append adds a record to rows. For a bad row it adds nothing, and returns the cause.
func (e *Encoder) Append(rows *Rows, r *source.Record) (cause string) {
	var label, weight float32
	if e.labeller != nil {
		if label, cause = e.labeller.read(r.Cell(e.cells[e.label])); cause != "" {
			return cause
		}
		if weight, cause = e.readWeight(r); cause != "" {
			return cause
		}
	}
	keys, dense := len(rows.Keys), len(rows.Dense)
	if cause = cmp.Or(e.appendFields(rows, r), e.appendVectors(rows, r)); cause != "" {
		rows.Keys, rows.Values, rows.Fields, rows.Dense = rows.Keys[:keys], rows.Values[:keys], rows.Fields[:keys], rows.Dense[:dense]
		return cause
	}
	e.appendSparse(rows, r)
	if len(rows.Offsets) == 0 {
		rows.Offsets = append(rows.Offsets, 0)
	}
	rows.Offsets = append(rows.Offsets, uint32(len(rows.Keys)))
	if e.labeller != nil {
		if rows.Labels = append(rows.Labels, label); e.weight >= 0 {
			rows.Weights = append(rows.Weights, weight)
		}
	}
	return ""
}

func (e *Encoder) readWeight(r *source.Record) (weight float32, cause string) {
	if e.weight < 0 || e.cells[e.weight] < 0 {
		return 1, ""
	}
	cell := r.Cell(e.cells[e.weight])
	x, v := source.ParseNumber(cell, e.layout.Decimal)
	if v != source.Valid || x < 0 || !fitsFloat32(x) {
		return 0, notNumber(e.enc.Columns[e.weight].Name, cell, v, "") + " for a weight"
	}
	return float32(x), ""
}

func (r *Rows) add(key uint64, value float32, field uint16) {
	r.Keys, r.Values, r.Fields = append(r.Keys, key), append(r.Values, value), append(r.Fields, field)
}

func (e *Encoder) appendFields(rows *Rows, r *source.Record) (cause string) {
	for i := range e.fields {
		f := &e.fields[i]
		var cell []byte
		if f.cell >= 0 {
			cell = r.Cell(f.cell)
		}
		key, dense, v := f.missing, float32(0), source.Valid
		switch {
		case source.IsMissing(cell, e.enc.Missing):
		case f.Kind == Categorical:
			if f.Numbers {
				cell, v = plainNumber(&e.scratch, cell, e.layout.Decimal)
			}
			key = hash(f.seed, plainBoolean(cell))
		case f.Kind == Numeric:
			var x float64
			if x, v = source.ParseNumber(cell, e.layout.Decimal); v == source.Valid {
				key, dense = f.encodeNumber(x)
			} else if slices.Contains(f.Missing, string(cell)) {
				v = source.Valid
			}
		case f.Kind == List:
			f.appendList(rows, cell)
			continue
		default:
			var x float64
			x, v = source.ParseDate(cell, cmp.Or(e.layout.Dates, f.Dates))
			key, dense = f.encodeDate(x)
		}
		if v != source.Valid {
			return e.explain(f, cell, v)
		}
		if rows.add(key, 1, f.number); f.Kind.dense() {
			rows.Dense = append(rows.Dense, dense)
		}
	}
	return ""
}

func (e *Encoder) explain(f *boundField, cell []byte, v source.Verdict) string {
	const advice = " (see data.missing and data.categorical)"
	column := e.enc.Columns[f.Column].Name
	if f.Kind == Numeric || f.Kind == Categorical {
		return notNumber(column, cell, v, advice)
	}
	holds := fmt.Sprintf("column %s holds %s", source.Show(column), source.Quote(cell))
	if v == source.Ambiguous {
		return holds + ", where either the day or the month may come first; set data.dates to day_first or month_first"
	}
	return holds + ", which is not a date like the others" + advice
}

// plainNumber rewrites a category that is a number, unless it is only digits. Words are valid as they stand.
func plainNumber(scratch *[]byte, text []byte, mark source.Mark) ([]byte, source.Verdict) {
	if isWhole(text) {
		return text, source.Valid
	}
	x, v := source.ParseNumber(text, mark)
	if v == source.Ambiguous {
		return text, v
	}
	if v == source.Valid && math.Abs(x) < exactWhole {
		*scratch = appendNumber((*scratch)[:0], x)
		text = *scratch
	}
	return text, source.Valid
}

func (f *boundField) encodeNumber(x float64) (key uint64, dense float32) {
	if f.Common != nil && x == *f.Common {
		return f.common, f.apply(x)
	}
	return f.numbered[bucket(f.Edges, x)], f.apply(x)
}

func (f *boundField) encodeDate(seconds float64) (key uint64, dense float32) {
	const thursday = 3 // 1 January 1970, counting from Monday
	days := math.Floor(seconds / secondsPerDay)
	switch f.Kind {
	case Weekday:
		return f.numbered[(int(days)%7+7+thursday)%7], 0
	case Hour:
		return f.numbered[int(seconds-days*secondsPerDay)/3600], 0
	}
	return f.encodeNumber(seconds)
}

func (f *boundField) appendList(rows *Rows, cell []byte) {
	first := len(rows.Keys)
	items(cell, func(item []byte) { rows.add(hash(f.seed, plainBoolean(item)), 1, f.number) })
	if len(rows.Keys) == first {
		rows.add(f.missing, 1, f.number)
	}
	values := rows.Values[first:]
	for i := range values {
		values[i] = float32(1 / math.Sqrt(float64(len(values))))
	}
}

func (e *Encoder) appendSparse(rows *Rows, r *source.Record) {
	for _, entry := range r.Entries {
		if entry.Field >= len(e.sparse) || e.sparse[entry.Field] == nil {
			continue
		}
		f, x := e.sparse[entry.Field], entry.Value
		if f.Log {
			x = signedLog(x)
		}
		rows.add(hash(f.seed, r.At(entry.Index)), float32(min(max(x, -sparseClip), sparseClip)), f.number)
	}
}
