package source

import (
	"context"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// Stored is how a Parquet file stores a column, for copying its values to another such file.
type Stored struct {
	// Type is that of a single value, or of a list's items. It is nil if the column can be copied only as text.
	Type parquet.Type
	List bool
}

// Same reports whether values that are stored in one of the ways can be written in the other.
func (s Stored) Same(other Stored) bool {
	if s.Type == nil || other.Type == nil {
		return s.Type == nil && other.Type == nil
	}
	return s.List == other.List && parquet.EqualTypes(s.Type, other.Type)
}

// StoredAs says how a file stores some of its cells.
func StoredAs(ctx context.Context, file File, cells []int) ([]Stored, error) {
	stored := make([]Stored, len(cells))
	if file.Layout.Format != Parquet || len(cells) == 0 {
		return stored, nil
	}
	f, err := openParquetFile(ctx, file)
	if err != nil {
		return nil, InFile(file.Path, err)
	}
	defer f.Close()
	columns := f.columns(file.Layout.Types == nil)
	for i, cell := range cells {
		// The cells after the file's own come from its folders.
		if cell >= len(columns) {
			continue
		}
		c := columns[cell]
		if c.refusal != "" || c.keys != nil || c.value.repetition > 1 {
			continue
		}
		if leaf := c.value.writtenAs(); leaf != nil {
			stored[i] = Stored{Type: leaf.Type(), List: c.shape == listShape}
		}
	}
	return stored, nil
}

// writtenAs returns the leaf that holds the same bytes with the same meaning, or nil if the writer has none.
func (n *schemaNode) writtenAs() parquet.Node {
	var physical parquet.Type
	switch n.Type.V {
	case format.Boolean:
		physical = parquet.BooleanType
	case format.Int32:
		physical = parquet.Int32Type
	case format.Int64:
		physical = parquet.Int64Type
	case format.Int96:
		physical = parquet.Int96Type
	case format.Float:
		physical = parquet.FloatType
	case format.Double:
		physical = parquet.DoubleType
	case format.ByteArray:
		physical = parquet.ByteArrayType
	default:
		physical = parquet.FixedLenByteArrayType(n.width())
	}
	leaf := n.annotate(physical)
	// A damaged file may annotate a type with what does not suit it.
	if leaf == nil || n.durationPerSecond != 0 || leaf.Type().Kind() != physical.Kind() || leaf.Type().Length() != physical.Length() {
		return nil
	}
	return leaf
}

func (n *schemaNode) annotate(physical parquet.Type) parquet.Node {
	switch logical := n.LogicalType.Value.(type) {
	case nil:
		if n.ConvertedType.Valid && n.ConvertedType.V == deprecated.Interval {
			return nil
		}
		return parquet.Leaf(physical)
	case *format.StringType, *format.EnumType, *format.JsonType:
		return parquet.String()
	case *format.UUIDType:
		return parquet.UUID()
	case *format.DateType:
		return parquet.Date()
	case *format.TimestampType:
		return parquet.TimestampAdjusted(timeUnit(logical.Unit), logical.IsAdjustedToUTC)
	case *format.TimeType:
		return parquet.TimeAdjusted(timeUnit(logical.Unit), logical.IsAdjustedToUTC)
	case *format.IntType:
		if logical.IsSigned {
			return parquet.Leaf(physical)
		}
		if n.Type.V == format.Int32 {
			return parquet.Uint(32)
		}
		return parquet.Uint(64)
	case *format.DecimalType:
		return decimalLeaf(int(logical.Scale), int(max(logical.Precision, n.Precision.V)), physical)
	}
	return nil
}

// decimalLeaf returns nil for what the library would panic at.
func decimalLeaf(scale, precision int, physical parquet.Type) parquet.Node {
	const anyDigits = 1 << 10
	digits := map[parquet.Kind]int{parquet.Int32: 9, parquet.Int64: 18, parquet.ByteArray: anyDigits, parquet.FixedLenByteArray: anyDigits}
	if scale < 0 || precision < max(scale, 1) || precision > digits[physical.Kind()] {
		return nil
	}
	return parquet.Decimal(scale, precision, physical)
}

func timeUnit(unit format.TimeUnit) parquet.TimeUnit {
	switch perSecond(unit) {
	case 1e3:
		return parquet.Millisecond
	case 1e6:
		return parquet.Microsecond
	}
	return parquet.Nanosecond
}

// AppendStored appends copies of what cell i holds, exactly as the file has it: one value, or the items of a list.
// The file must store the cell as [StoredAs] said, or have only nulls in it.
func (r *Record) AppendStored(values []parquet.Value, i int, as Stored) []parquet.Value {
	c := &r.typed[i]
	if c.nested != nil {
		for _, e := range c.nested.valueEntries {
			if e.isItem {
				values = append(values, e.values.stored(e.code, as.Type))
			}
		}
		return values
	}
	if as.List {
		return values
	}
	return append(values, c.values.stored(c.codes[r.row], as.Type))
}

func (t *ValueTable) stored(code int32, typ parquet.Type) parquet.Value {
	if code == 0 {
		return parquet.Value{}
	}
	return typ.Kind().Value(slices.Clone(t.raw(code)))
}
