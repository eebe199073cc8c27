package feature

import (
	"cmp"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// sparseClip bounds a sparse value that is far beyond any in the training data.
const sparseClip = 1000

// Encoder applies an [Encoding] to the records of files with one layout. It is not safe for concurrent use.
type Encoder struct {
	enc    *Encoding
	layout *source.Layout
	cells  []int
	fields []boundField
	// shortcuts has one for each of the fields.
	shortcuts []shortcut
	// sparse has the field for each libffm field number, or nil.
	sparse []*boundField
	// labels is nil if labels are not wanted.
	labels        *labelReader
	label, weight int
	scratch       []byte
	items         []float64
	// group is nil if groups are not wanted.
	group *grouper
	// time is nil if times are not wanted.
	time *timeReader
	// item is the field whose text is wanted, or -1.
	item int
	// ones and numbers are the values and the field numbers of a row with one key in each field.
	ones        []float32
	numbers     []uint16
	denseFields int
	rows        int64
	// lookups has one for each of the fields, and holds for one batch of typed records.
	lookups []lookup
	batch   source.BatchID
}

// NewEncoder matches a file's columns with those of the encoding. With labelled, rows get labels and weights.
func NewEncoder(enc *Encoding, file source.File, labelled bool) (*Encoder, error) {
	if file.Layout.Format != "" {
		shape, pixels := enc.Shape()
		if err := checkShape(file.Layout, shape, pixels); err != nil {
			return nil, source.InFile(file.Path, err)
		}
	}
	cells, err := enc.bind(file, labelled)
	if err != nil {
		return nil, err
	}
	e := &Encoder{enc: enc, layout: file.Layout, cells: cells, label: enc.target(), weight: enc.column(RoleWeight)}
	if labelled {
		e.labels = newLabelReader(enc, cells, file.Layout.Decimal)
	}
	if labelled && enc.Group != "" {
		if err := e.bindGroup(file.Path); err != nil {
			return nil, err
		}
	}
	if labelled && enc.Time != "" {
		e.bindTime()
	}
	e.item = -1
	if labelled && enc.ItemTexts {
		e.item = enc.ItemField()
	}
	for i := range enc.Fields {
		f := bindField(enc, i)
		if f.Kind != Sparse {
			f.cell = cells[f.Column]
			if f.Held != nil {
				f.cell = -1
			}
			e.fields, e.ones, e.numbers = append(e.fields, f), append(e.ones, 1), append(e.numbers, f.number)
			e.shortcuts = append(e.shortcuts, f.shortcut())
			e.denseFields += f.width
			continue
		}
		for f.Column >= len(e.sparse) {
			e.sparse = append(e.sparse, nil)
		}
		e.sparse[f.Column] = &f
	}
	return e, nil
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
	return findColumn(names, name)
}

// Append adds a record to rows. For a bad row it adds nothing, and returns the cause.
func (e *Encoder) Append(rows *Rows, r *source.Record) (cause string) {
	var weight float32
	if e.labels != nil {
		if cause = e.labels.read(r); cause != "" {
			return cause
		}
		if weight, cause = e.readWeight(r); cause != "" {
			return cause
		}
	}
	item, cause := e.itemText(r)
	if cause != "" {
		return cause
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
	if e.group != nil {
		rows.Groups = append(rows.Groups, e.groupOf(r))
	}
	if e.time != nil {
		rows.Times = append(rows.Times, e.timeOf(r))
	}
	if e.item >= 0 {
		rows.Items = append(rows.Items, item)
	}
	if e.labels != nil {
		rows.Labels = append(rows.Labels, e.labels.labels...)
		if e.weight >= 0 {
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

func (e *Encoder) appendSparse(rows *Rows, r *source.Record) {
	for _, entry := range r.Entries {
		if entry.Field >= len(e.sparse) || e.sparse[entry.Field] == nil {
			continue
		}
		f := e.sparse[entry.Field]
		rows.add(hash(f.seed, r.At(entry.Index)), f.sparseValue(entry.Value), f.number)
	}
}

func (f *Field) sparseValue(x float64) float32 {
	if f.Log {
		x = signedLog(x)
	}
	return float32(min(max(x, -sparseClip), sparseClip))
}

// Wanted says which cells of a record the encoder reads.
func (e *Encoder) Wanted() []bool {
	wanted := make([]bool, len(e.layout.Columns))
	for column, cell := range e.cells {
		if cell >= 0 && e.enc.Columns[column].Role != RoleIgnored {
			wanted[cell] = true
		}
	}
	if e.group != nil && e.group.cell >= 0 {
		wanted[e.group.cell] = true
	}
	if e.time != nil && e.time.cell >= 0 {
		wanted[e.time.cell] = true
	}
	return wanted
}
