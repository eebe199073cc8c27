package dataset

import (
	"context"

	"github.com/muster/muster/train/internal/feature"
)

// Packed is a piece whose rows are unpacked only as batches take them. For rows that are needed once, that spares a copy and its memory.
type Packed struct {
	reader *Reader
	// rows lie in the bundle if that is set, and otherwise in own.
	rows   [][]byte
	bundle *openBundle
	own    []byte
}

// Packed returns the rows that [Reader.Piece] would. The caller must close them.
func (r *Reader) Packed(ctx context.Context, plan Plan, part Part, i int) (*Packed, error) {
	bundle, err := r.bundleOf(ctx, plan, part, i)
	if err != nil {
		return nil, err
	}
	p, ok := r.sparePacked.Get().(*Packed)
	if !ok {
		p = &Packed{reader: r}
	}
	// Only one piece at a time holds its bundle open, which spareBundles allows for.
	if bundle.spool.file == nil && r.lending.CompareAndSwap(false, true) {
		p.bundle = bundle
		err = r.eachRun(bundle, plan, part, i, p.addRows)
	} else {
		err = r.eachRun(bundle, plan, part, i, func(packed []byte) { p.own = append(p.own, packed...) })
		r.open.release(bundle)
		p.addRows(p.own)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Packed) addRows(packed []byte) {
	for len(packed) > 0 {
		size := p.reader.format.size(packed, 1)
		p.rows, packed = append(p.rows, packed[:size]), packed[size:]
	}
}

// Len returns the number of rows.
func (p *Packed) Len() int { return len(p.rows) }

// Take replaces a batch with the rows at some indexes, in that order. Until it is reset, the batch must not be changed.
func (p *Packed) Take(batch *feature.Rows, indexes []int32) {
	// The rows lie all over the bundle, so each is asked for some rows ahead.
	const rowsAhead = 4
	format := &p.reader.format
	batch.Reset()
	if !format.weighted {
		batch.Weights = nil
	}
	for at, i := range indexes {
		if at+rowsAhead < len(indexes) {
			prefetch(p.rows[indexes[at+rowsAhead]])
		}
		format.unpack(batch, p.rows[i])
	}
	p.reader.complete(batch, len(indexes))
}

// Close gives the piece's memory back. The batches that it has filled stay valid.
func (p *Packed) Close() {
	r := p.reader
	if p.bundle != nil {
		r.open.release(p.bundle)
		r.lending.Store(false)
	}
	clear(p.rows)
	p.rows, p.bundle, p.own = p.rows[:0], nil, p.own[:0]
	r.sparePacked.Put(p)
}
