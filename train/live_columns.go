package train

import (
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Kind says which field of a [Column] has its values.
type Kind int

// The kinds of column. Float32 uses Floats, for values that have only so many digits.
const (
	Text Kind = iota
	Int
	Uint
	Float32
	Float64
	Bool
)

// Column is the cells of one column, for some rows. Any column may come as text, which is read as a cell of CSV is.
// Other values are read as those of a Parquet file are. A NaN is a missing cell.
type Column struct {
	Name   string
	Kind   Kind
	Text   []string
	Ints   []int64
	Uints  []uint64
	Floats []float64
	Bools  []bool
	// Ends is nil unless each cell is a list. The values of row i then end at Ends[i].
	Ends []int

	// typed is nil unless Text has the cells of records that were read with that type.
	typed *source.Type
}

// lend points an empty column of the encoder's at these cells.
func (c *Column) lend(cells *source.Column) error {
	cells.Name, cells.Ends = c.Name, c.Ends
	switch c.Kind {
	case Text:
		cells.Text, cells.Type = c.Text, c.typed
	case Int:
		cells.Ints = c.Ints
	case Uint:
		cells.Uints = c.Uints
	case Float32, Float64:
		cells.Floats, cells.Float32 = c.Floats, c.Kind == Float32
	case Bool:
		cells.Bools = c.Bools
	}
	if c.Kind < Text || c.Kind > Bool || cells.Values() != len(c.Text)+len(c.Ints)+len(c.Uints)+len(c.Floats)+len(c.Bools) {
		return badRequest("column %s has values that are not of its kind", source.Show(c.Name))
	}
	return nil
}

func badRequest(format string, args ...any) error {
	return fault.New(codes.InvalidArgument, format, args...)
}

// inputsOf returns empty columns with the names and kinds that an encoding reads.
func inputsOf(enc *feature.Encoding) (columns []Column) {
	for _, input := range enc.RequestColumns() {
		column := Column{Name: input.Name}
		if input.Numbers {
			column.Kind = Float64
		}
		if input.List {
			column.Ends = []int{}
		}
		columns = append(columns, column)
	}
	return columns
}

// outputsOf returns empty columns with the names and kinds of [Predictor.WriteCSV].
func outputsOf(heads []feature.Head) (columns []Column) {
	names := headerOf(heads)
	for _, head := range heads {
		for i := range predictionColumns(head) {
			column := Column{Name: names[len(columns)], Kind: Float64}
			if head.Task == feature.Multiclass && i == 0 {
				column.Kind = Text
			}
			columns = append(columns, column)
		}
	}
	return columns
}
