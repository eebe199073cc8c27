package feature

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
	// Labels holds 0 or 1, a class number, or a regression target. It is nil for unlabelled data.
	Labels []float32
	// Weights is nil when every example weighs 1.
	Weights []float32
}

// Len returns the number of rows.
func (r *Rows) Len() int { return max(len(r.Offsets)-1, 0) }
