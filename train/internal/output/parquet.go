// Package output writes tables of results as Parquet.
package output

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// rowGroupBytes is about how many bytes of values a row group holds. That bounds a writer's memory.
const rowGroupBytes = 32 << 20

// Text is the type of a column of strings.
var Text = parquet.String().Type()

// Column describes a column, any of whose values may be null.
type Column struct {
	Name string
	// Type is that of a single value, or of a list's items.
	Type parquet.Type
	List bool
}

// Parquet writes a table row by row. Each row takes one call of an Add method for each column in turn, and then [Parquet.EndRow].
type Parquet struct {
	writer *parquet.GenericWriter[any]
	rows   [1]parquet.Row
	// column is the next one of the current row, and bytes counts the values of the current row group.
	column, bytes int
}

// NewParquet begins a table. It refuses columns that share a name, which readers would not tell apart.
func NewParquet(w io.Writer, columns []Column) (*Parquet, error) {
	root := orderedGroup{Group: parquet.Group{}}
	for _, c := range columns {
		if root.Group[c.Name] != nil {
			return nil, fmt.Errorf("two columns would be called %q, which Parquet does not allow", c.Name)
		}
		node := parquet.Optional(parquet.Leaf(c.Type))
		if c.List {
			node = parquet.Optional(parquet.List(node))
		}
		root.Group[c.Name] = node
		root.fields = append(root.fields, parquet.Group{c.Name: node}.Fields()...)
	}
	// The first version of pages, with plain strings and Snappy, is what every reader knows.
	writer := parquet.NewGenericWriter[any](w, parquet.NewSchema("schema", root), parquet.Compression(&parquet.Snappy),
		parquet.DataPageVersion(1), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	return &Parquet{writer: writer}, nil
}

// orderedGroup keeps its fields in the order given. The library's own group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return slices.Clone(g.fields) }

// Add gives the next column a value of its type, or the zero Value for null.
func (p *Parquet) Add(value parquet.Value) {
	definition := 1
	if value.IsNull() {
		definition = 0
	}
	p.append(value, 0, definition)
	p.column++
}

// AddText is Add for a column of [Text].
func (p *Parquet) AddText(text string) {
	p.Add(parquet.ByteArrayValue([]byte(strings.ToValidUTF8(text, "\uFFFD"))))
}

// AddList gives the next column, which is a list, its items.
func (p *Parquet) AddList(items []parquet.Value) {
	// These are the definition levels of an optional list of optional items.
	const emptyList, nullItem, item = 1, 2, 3
	if len(items) == 0 {
		p.append(parquet.Value{}, 0, emptyList)
	}
	for i, value := range items {
		definition := item
		if value.IsNull() {
			definition = nullItem
		}
		p.append(value, min(i, 1), definition)
	}
	p.column++
}

func (p *Parquet) append(value parquet.Value, repetition, definition int) {
	const valueBytes = 8
	p.rows[0] = append(p.rows[0], value.Level(repetition, definition, p.column))
	p.bytes += valueBytes
	if kind := value.Kind(); kind == parquet.ByteArray || kind == parquet.FixedLenByteArray {
		p.bytes += len(value.ByteArray())
	}
}

// EndRow copies the row's values, whose memory may then be used again.
func (p *Parquet) EndRow() error {
	_, err := p.writer.WriteRows(p.rows[:])
	p.rows[0], p.column = p.rows[0][:0], 0
	if err != nil || p.bytes < rowGroupBytes {
		return err
	}
	p.bytes = 0
	return p.writer.Flush()
}

// Close writes the footer, without which no reader takes the file. It does not close the underlying writer.
func (p *Parquet) Close() error { return p.writer.Close() }
