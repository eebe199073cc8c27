package feature

import (
	"math"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// The functions here encode typed records. They give exactly what the cells' text would, at less cost.

// lookup encodes a field's cells in one batch by their codes. Each value of a dictionary is hashed or bucketed once.
type lookup struct {
	// codes has each row's code. It is nil if the cells must be encoded one by one.
	codes []int32
	// keys and dense are indexed by code. dense is empty for a field with no dense feature.
	keys       []uint64
	dense      []float32
	dictionary *source.ValueTable
	// sound says that no value of the dictionary makes its rows bad.
	sound bool
}

// bindBatch readies the lookups for the batch of a record.
func (e *Encoder) bindBatch(r *source.Record) {
	if e.lookups == nil {
		e.lookups = make([]lookup, len(e.fields))
	}
	for i := range e.fields {
		f, l := &e.fields[i], &e.lookups[i]
		dictionary, codes := r.Codes(f.cell)
		if dictionary != nil && dictionary != l.dictionary && !f.list {
			l.dictionary = dictionary
			l.sound = e.encodeDictionary(f, l)
		}
		l.codes = nil
		if l.sound {
			l.codes = codes
		}
	}
}

func (e *Encoder) encodeDictionary(f *boundField, l *lookup) (sound bool) {
	size := l.dictionary.Codes()
	l.keys, l.dense = slices.Grow(l.keys[:0], size), slices.Grow(l.dense[:0], size*f.width)
	for value := range l.dictionary.Records() {
		key, x, v := e.encodeTyped(f, value, 0)
		if v != source.Valid {
			return false
		}
		l.keys = append(l.keys, key)
		if f.width > 0 {
			l.dense = append(l.dense, x)
		}
	}
	return true
}

// appendTypedSingles is [Encoder.appendSingles] for a typed record, from field number from on.
func (e *Encoder) appendTypedSingles(rows *Rows, r *source.Record, from int) (count int, cause string) {
	batch, row := r.Batch()
	if batch != e.batch {
		e.batch = batch
		e.bindBatch(r)
	}
	lookups, first := e.lookups[from:], len(rows.Keys)
	rows.Keys = slices.Grow(rows.Keys, len(lookups))
	keys := rows.Keys[first : first+len(lookups)]
	dense, filled := rows.Dense[:cap(rows.Dense)], len(rows.Dense)
	for ; count < len(lookups); count++ {
		if l := &lookups[count]; row < len(l.codes) {
			code := int(l.codes[row])
			keys[count] = l.keys[code]
			if code < len(l.dense) {
				dense[filled] = l.dense[code]
				filled++
			}
			continue
		}
		f := &e.fields[from+count]
		if f.list {
			break
		}
		var v source.Verdict
		keys[count], dense[filled], v = e.encodeTyped(f, r, f.cell)
		if v != source.Valid {
			return 0, e.explain(f, f.cellOf(r), v)
		}
		filled += f.width
	}
	rows.Keys, rows.Dense = rows.Keys[:first+count], dense[:filled]
	return count, ""
}

// encodeTyped encodes a record's cell, or a missing value if that is -1.
func (e *Encoder) encodeTyped(f *boundField, r *source.Record, cell int) (key uint64, dense float32, v source.Verdict) {
	switch {
	case cell < 0:
		return e.encodeCell(f, nil)
	case e.goesByText(f):
	case f.Kind == Numeric:
		if x, ok := r.Number(cell); ok {
			key, dense = f.encodeNumber(x)
			return key, dense, source.Valid
		}
	default:
		if seconds, ok := r.Seconds(cell); ok {
			key, dense = f.encodeDate(seconds)
			return key, dense, source.Valid
		}
	}
	return e.encodeText(f, r.Cell(cell))
}

// encodeText is [Encoder.encodeCell] with a short cut for a category that is hashed as it stands.
func (e *Encoder) encodeText(f *boundField, text []byte) (key uint64, dense float32, v source.Verdict) {
	switch {
	case f.plainDigits && len(text) > 0 && text[0] != '0' && source.FewDigits(text):
		return hash(f.seed, text), 0, source.Valid
	case !f.plain || len(text) <= longestSpecial:
	case len(text) > 8:
		return e.longKey(f, text), 0, source.Valid
	case capitals(source.Word(text))&f.folded == 0:
		return hash(f.seed, text), 0, source.Valid
	}
	return e.encodeCell(f, text)
}

// goesByText reports whether a field needs even a number as text.
// A category is its text, and so is a word for a missing value, such as -999.
func (e *Encoder) goesByText(f *boundField) bool {
	return f.Kind == Categorical || len(e.enc.Missing) > 0 || len(f.Missing) > 0 || f.Unit != ""
}

func (e *Encoder) vectorGoesByText(v *Vector) bool { return v.Pixels || len(e.enc.Missing) > 0 }

// fillTypedVector reports false if the cell is not a typed list of as many numbers as dense has. Then its text decides.
func (e *Encoder) fillTypedVector(dense []float32, v *Vector, r *source.Record) bool {
	if e.vectorGoesByText(v) {
		return false
	}
	numbers, ok := r.AppendNumbers(e.items[:0], e.cells[v.Column])
	e.items = numbers
	if !ok || len(numbers) != len(dense) {
		return false
	}
	v.fill(dense, numbers)
	return true
}

func (v *Vector) fill(dense []float32, numbers []float64) {
	for i, x := range numbers {
		dense[i] = 0
		if !math.IsNaN(x) {
			dense[i] = v.apply(x)
		}
	}
}
