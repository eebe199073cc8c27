package feature

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/source"
)

// ColumnEncoder applies an [Encoding] to one request after another. A request is columns in memory, and a column of one cell stands for
// every row. It keeps its memory between requests, and is not safe for concurrent use.
type ColumnEncoder struct {
	// encoder has the rules for a cell. It is bound to the encoding's own columns, so it serves whatever a request calls them.
	encoder  *Encoder
	bindings bindings
	// textMark is the decimal mark of text, and typedMark is the one that typed numbers are printed with.
	textMark, typedMark source.Mark

	denseWidth int

	rows   int
	places []int
	// fields and vectors follow those of the encoding. All the fields of sparse data are in one part.
	fields, vectors []part

	text   []byte
	record source.Record
	// sources has one for each of the fields while a batch is filled.
	sources []entrySource
}

// part is what a request has for one field or vector.
type part struct {
	// Rows has no Offsets, Values or Fields if each row has one key.
	Rows
	// shared says that the one row stands for all, and absent that it does so for lack of a column.
	shared, absent bool
	// width is the number of dense features in a row.
	width int
	// ids says that the keys are hashed values and not buckets, and missing is the key of a cell with no value.
	ids     bool
	missing uint64
}

// NewColumnEncoder returns an encoder of unlabelled rows.
func NewColumnEncoder(enc *Encoding) (*ColumnEncoder, error) {
	layout := &source.Layout{Types: make([]source.Type, len(enc.Columns))}
	for _, column := range enc.Columns {
		layout.Columns = append(layout.Columns, column.Name)
	}
	encoder, err := NewEncoder(enc, source.File{Layout: layout}, false)
	if err != nil {
		return nil, err
	}
	c := &ColumnEncoder{encoder: encoder, textMark: cmp.Or(source.MarkNamed(enc.Decimal), source.Point), typedMark: source.Point}
	if enc.DecimalEverywhere {
		c.typedMark = c.textMark
	}
	c.denseWidth = enc.DenseWidth()
	c.record.Cells = make([]source.Span, len(enc.Columns))
	for _, f := range encoder.fields {
		c.fields = append(c.fields, part{width: f.width, ids: f.Kind == Categorical || f.list, missing: f.missing})
	}
	if enc.Sparse() {
		c.fields = []part{{ids: true}}
	}
	for _, v := range enc.Vectors {
		c.vectors = append(c.vectors, part{width: v.Width})
	}
	return c, nil
}

// Encode takes a request, and returns its number of rows. [ColumnEncoder.Fill] then gives them. Every error is the request's fault.
func (c *ColumnEncoder) Encode(columns []source.Column) (rows int, err error) {
	if c.rows, err = countRows(columns); err != nil {
		return 0, err
	}
	// Even an empty cell takes a key for each of its fields, or a whole vector.
	if err := checkEntries(c.rows * (len(c.fields) + c.denseWidth)); err != nil {
		return 0, err
	}
	if c.encoder.enc.Sparse() {
		err = c.encodeSparse(columns)
	} else {
		err = c.encodeTable(columns)
	}
	if err != nil {
		return 0, err
	}
	return c.rows, checkEntries(c.Entries())
}

// countRows also checks that the columns agree on the number.
func countRows(columns []source.Column) (int, error) {
	rows, longest := 1, ""
	for i := range columns {
		column := &columns[i]
		if err := checkEnds(column); err != nil {
			return 0, err
		}
		switch cells := column.Len(); {
		case cells == 1:
		case rows == 1:
			rows, longest = cells, column.Name
		case cells != rows:
			return 0, fmt.Errorf("column %s has %d cells and column %s has %d, but each must have a cell for every row, or one for all",
				source.Show(longest), rows, source.Show(column.Name), cells)
		}
	}
	return rows, nil
}

func checkEnds(column *source.Column) error {
	if column.Ends == nil {
		return nil
	}
	last := 0
	for row, end := range column.Ends {
		if end < last {
			return fmt.Errorf("row %d: the list in column %s ends before it begins", row+1, source.Show(column.Name))
		}
		last = end
	}
	if last != column.Values() {
		return fmt.Errorf("column %s has %d values, but its lists hold %d", source.Show(column.Name), column.Values(), last)
	}
	return nil
}

func (c *ColumnEncoder) encodeTable(columns []source.Column) (err error) {
	e := c.encoder
	if c.places, err = c.bindings.find(e.enc, columns); err != nil {
		return err
	}
	for i := range e.fields {
		f := &e.fields[i]
		column := c.Column(columns, f.Column)
		if f.Held != nil {
			column = &absent
		}
		c.begin(&c.fields[i], column, e.cells[f.Column])
		if f.list {
			err = c.encodeLists(&c.fields[i], f, column)
		} else {
			err = c.encodeSingles(&c.fields[i], f, column)
		}
		if err != nil {
			return err
		}
	}
	for i := range e.enc.Vectors {
		v := &e.enc.Vectors[i]
		column := c.Column(columns, v.Column)
		c.begin(&c.vectors[i], column, e.cells[v.Column])
		if err := c.encodeVectors(&c.vectors[i], v, column); err != nil {
			return err
		}
	}
	return nil
}

// begin empties a part, and tells the encoder how the column that fills it is written.
func (c *ColumnEncoder) begin(p *part, column *source.Column, cell int) {
	p.Reset()
	p.shared, p.absent = column.Len() == 1, column == &absent
	p.Dense = compute.Resize(p.Dense, column.Len()*p.width)
	layout := c.encoder.layout
	layout.Types[cell], layout.Decimal = source.Type{List: column.Ends != nil}, c.textMark
	if column.Type != nil {
		layout.Types[cell] = *column.Type
	}
	if column.Type != nil || column.HasNumbers() {
		layout.Decimal = c.typedMark
	}
}

// cell returns a cell's text, which lasts until the next call.
func (c *ColumnEncoder) cell(column *source.Column, row int) ([]byte, error) {
	var valid bool
	c.text, valid = column.AppendCell(c.text[:0], row, c.encoder.layout.Decimal)
	if !valid {
		return nil, notUTF8(column, row, c.text)
	}
	return c.text, nil
}

func notUTF8(column *source.Column, row int, cell []byte) error {
	return badCell(row, fmt.Sprintf("column %s holds %s, which is not valid UTF-8", source.Show(column.Name), source.Quote(cell)))
}

func (c *ColumnEncoder) encodeSingles(p *part, f *boundField, column *source.Column) error {
	e := c.encoder
	p.Offsets, p.Keys = p.Offsets[:0], compute.Resize(p.Keys, column.Len())
	if f.Kind == Numeric && !e.goesByText(f) && column.HasNumbers() && column.Ends == nil {
		for row := range p.Keys {
			p.Keys[row], p.Dense[row] = f.missing, 0
			if x := column.Number(row); !math.IsNaN(x) {
				p.Keys[row], p.Dense[row] = f.encodeNumber(x)
			}
		}
		return nil
	}
	wholeIDs := f.plainDigits && len(column.Ints) > 0 && column.Ends == nil
	for row := range p.Keys {
		if wholeIDs && column.Ints[row] > 0 && column.Ints[row] < 1e8 {
			p.Keys[row] = hashDigits(f.seed, uint64(column.Ints[row]))
			continue
		}
		cell, err := c.cell(column, row)
		if err != nil {
			return err
		}
		key, x, v := e.encodeText(f, cell)
		if v != source.Valid {
			return badSingle(row, e.enc.Columns[f.Column].Name, cell, e.explain(f, cell, v))
		}
		p.Keys[row] = key
		if p.width > 0 {
			p.Dense[row] = x
		}
	}
	return nil
}

// hashDigits is [hash] of the decimal digits of a number from 1 to 99,999,999. It needs no text, and has no branch on their count.
func hashDigits(seed, n uint64) uint64 {
	// The number is halved into parts of four digits, of two and of one, all parts at once. A product and a shift stand for a division.
	fours := n/1e4 | n%1e4<<32
	high := fours * 10486 >> 20 & 0x0000007f0000007f
	twos := high | (fours-100*high)<<16
	high = twos * 103 >> 10 & 0x000f000f000f000f
	digits := high | (twos-10*high)<<8
	// The first digit is in the lowest byte, after any leading zeros.
	zeros := uint64(bits.TrailingZeros64(digits) / 8)
	word := (digits | 0x3030303030303030) >> (8 * zeros)
	return compute.HashKey((seed + (8-zeros)*compute.HashStep) ^ word)
}

func (c *ColumnEncoder) encodeLists(p *part, f *boundField, column *source.Column) error {
	for row := range column.Len() {
		cell, err := c.cell(column, row)
		if err != nil {
			return err
		}
		var cause string
		if f.Kind == Map {
			c.record.Text, c.record.Cells[f.cell] = cell, source.Span{End: uint32(len(cell))}
			cause = c.encoder.appendMap(&p.Rows, f, &c.record)
		} else {
			cause = c.encoder.appendList(&p.Rows, f, cell)
		}
		if cause != "" {
			return badCell(row, cause)
		}
		p.Offsets = append(p.Offsets, uint32(len(p.Keys)))
	}
	return nil
}

func (c *ColumnEncoder) encodeVectors(p *part, v *Vector, column *source.Column) error {
	e := c.encoder
	for row := range column.Len() {
		dense := p.Dense[row*p.width:][:p.width]
		if first, end := column.Bounds(row); end-first == len(dense) && column.HasNumbers() && !e.vectorGoesByText(v) {
			e.items = slices.Grow(e.items[:0], len(dense))
			for i := first; i < end; i++ {
				e.items = append(e.items, column.Number(i))
			}
			v.fill(dense, e.items)
			continue
		}
		cell, err := c.cell(column, row)
		if err != nil {
			return err
		}
		if cause := e.fillVector(dense, v, cell); cause != "" {
			return badCell(row, cause)
		}
	}
	return nil
}
