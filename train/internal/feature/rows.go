package feature

import "github.com/muster/muster/internal/compute"

// Rows is a block of encoded examples, which is all that a model sees of the data.
type Rows struct {
	// Offsets has one entry per row and one more: row i owns the sparse
	// entries from Offsets[i] up to Offsets[i+1], ordered by field.
	Offsets []uint32
	// Keys are the hashed features. Keys of different fields differ.
	Keys []uint64
	// Values scale the keys: 1 for a category or a bucket.
	Values []float32
	// Fields gives each key's field, from 0. A row may have any number of keys in a field.
	Fields []uint16
	// Dense holds the standardised numeric features, row after row.
	Dense []float32
	// Labels holds 0 or 1, a class number, or a regression target, for each head of each row. One of several may be NaN, which
	// stands for none. It is nil for unlabelled data.
	Labels []float32
	// Weights is nil when every example weighs 1.
	Weights []float32
	// Groups has the hash of each row's group, or [NoGroup]. It is empty unless the rows are labelled and the encoding has a Group.
	Groups []uint64
	// Times has each row's seconds since 1970, or [NoTime]. It is empty unless the rows are labelled and the encoding has a Time.
	Times []uint32
	// Items has each row's item as it was written. It is empty unless the rows are labelled and the encoding has ItemTexts.
	Items []string

	// uniform says that Offsets, Values and Fields are those of a [Pattern], which other Rows share.
	uniform bool
}

// Len returns the number of rows.
func (r *Rows) Len() int { return max(len(r.Offsets)-1, 0) }

// Bytes returns the memory that r holds.
func (r *Rows) Bytes() int {
	own := 8*(cap(r.Keys)+cap(r.Groups)) + 4*(cap(r.Dense)+cap(r.Labels)+cap(r.Weights)+cap(r.Times))
	if r.uniform {
		return own
	}
	return own + 4*(cap(r.Offsets)+cap(r.Values)) + 2*cap(r.Fields)
}

// Reset empties r and keeps its memory.
func (r *Rows) Reset() {
	if r.uniform {
		r.Offsets, r.Values, r.Fields, r.uniform = nil, nil, nil, false
	}
	r.Offsets = append(r.Offsets[:0], 0)
	r.Keys, r.Values, r.Fields = r.Keys[:0], r.Values[:0], r.Fields[:0]
	r.Dense, r.Labels, r.Weights = r.Dense[:0], r.Labels[:0], r.Weights[:0]
	r.Groups, r.Times, r.Items = r.Groups[:0], r.Times[:0], r.Items[:0]
}

func (r *Rows) add(key uint64, value float32, field uint16) {
	r.Keys, r.Values, r.Fields = append(r.Keys, key), append(r.Values, value), append(r.Fields, field)
}

// Take replaces r with the rows of src at the given indexes, in that order.
// It allocates only until r has grown to the size of a batch.
func (r *Rows) Take(src *Rows, indexes []int32) {
	r.resetLike(src)
	count := src.Len()
	if src.uniform && len(indexes) <= count {
		end := src.Offsets[len(indexes)]
		r.Offsets = append(r.Offsets, src.Offsets[1:len(indexes)+1]...)
		r.Values, r.Fields = append(r.Values, src.Values[:end]...), append(r.Fields, src.Fields[:end]...)
		r.Keys = gather(r.Keys, src.Keys, count, indexes)
	} else {
		for _, i := range indexes {
			r.appendEntries(src, src.Offsets[i], src.Offsets[i+1])
			r.Offsets = append(r.Offsets, uint32(len(r.Keys)))
		}
	}
	r.Dense = gather(r.Dense, src.Dense, count, indexes)
	r.Labels = gather(r.Labels, src.Labels, count, indexes)
	r.Weights = gather(r.Weights, src.Weights, count, indexes)
	r.Groups = gather(r.Groups, src.Groups, count, indexes)
	r.Times = gather(r.Times, src.Times, count, indexes)
	r.Items = gather(r.Items, src.Items, count, indexes)
}

// gather fills an empty slice with the rows at some indexes of src, which has so many rows of one width.
func gather[T any](empty, src []T, rows int, indexes []int32) []T {
	if len(src) == 0 {
		return empty
	}
	width := len(src) / rows
	taken := compute.Resize(empty, width*len(indexes))
	if width == 1 {
		for at, i := range indexes {
			taken[at] = src[i]
		}
		return taken
	}
	for at, i := range indexes {
		copy(taken[at*width:], src[int(i)*width:][:width])
	}
	return taken
}

func (r *Rows) appendEntries(src *Rows, first, end uint32) {
	r.Keys = append(r.Keys, src.Keys[first:end]...)
	r.Values = append(r.Values, src.Values[first:end]...)
	r.Fields = append(r.Fields, src.Fields[first:end]...)
}

// TakeRange is [Rows.Take] for the rows from lo up to hi.
func (r *Rows) TakeRange(src *Rows, lo, hi int) {
	r.resetLike(src)
	if lo < hi {
		r.AppendRange(src, lo, hi)
	}
}

func (r *Rows) resetLike(src *Rows) {
	r.Reset()
	if src.Labels == nil {
		r.Labels = nil
	}
	if src.Weights == nil {
		r.Weights = nil
	}
}

// AppendRange adds the rows of src from lo up to hi, of which there must be some.
func (r *Rows) AppendRange(src *Rows, lo, hi int) {
	first, end := src.Offsets[lo], src.Offsets[hi]
	for _, offset := range src.Offsets[lo+1 : hi+1] {
		r.Offsets = append(r.Offsets, uint32(len(r.Keys))+offset-first)
	}
	r.appendEntries(src, first, end)
	width := len(src.Dense) / src.Len()
	r.Dense = append(r.Dense, src.Dense[lo*width:hi*width]...)
	if src.Labels != nil {
		heads := len(src.Labels) / src.Len()
		r.Labels = append(r.Labels, src.Labels[lo*heads:hi*heads]...)
	}
	if src.Weights != nil {
		r.Weights = append(r.Weights, src.Weights[lo:hi]...)
	}
	if len(src.Groups) > 0 {
		r.Groups = append(r.Groups, src.Groups[lo:hi]...)
	}
	if len(src.Times) > 0 {
		r.Times = append(r.Times, src.Times[lo:hi]...)
	}
	if len(src.Items) > 0 {
		r.Items = append(r.Items, src.Items[lo:hi]...)
	}
}

// NewRows returns empty Rows with room for a number of rows that have one key in each field.
func (e *Encoding) NewRows(count int) *Rows {
	keys := count * len(e.Fields)
	return &Rows{
		Offsets: make([]uint32, 1, count+1),
		Keys:    make([]uint64, 0, keys),
		Values:  make([]float32, 0, keys),
		Fields:  make([]uint16, 0, keys),
		Dense:   make([]float32, 0, count*e.DenseWidth()+1),
	}
}
