package dataset

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/train/internal/feature"
)

// Reader reads pieces. It decodes a bundle when a piece of it is first asked for, and keeps a few bundles open.
// It is safe for concurrent use.
type Reader struct {
	d       *Description
	enc     *feature.Encoding
	format  rowFormat
	bundles *Bundles
	open    openBundles
	pattern feature.Pattern
	// sparePacked holds the pieces that were closed, and spareCoders the coders of lanes that have ended.
	sparePacked, spareCoders sync.Pool
	// lending says that a [Packed] piece is holding its bundle open.
	lending atomic.Bool
}

// Open returns a reader of scanned data.
func Open(d *Description, enc *feature.Encoding) (*Reader, error) {
	if err := errors.Join(d.check(), enc.Validate()); err != nil {
		return nil, err
	}
	r := &Reader{d: d, enc: enc, format: rowFormatOf(enc), bundles: d.bundles()}
	r.pattern.Fields = len(enc.Fields)
	if !r.bundles.cover(d) {
		return nil, errDescription
	}
	r.Expect(r.bundles.Interleave, 1)
	return r, nil
}

// cover guards against bundles that were loaded from a damaged file.
func (b *Bundles) cover(d *Description) bool {
	var rows int64
	for _, members := range b.Members {
		for _, m := range members {
			if m.Split < 0 || m.Split >= len(d.Splits) || m.From < 0 || m.From >= m.To || m.To > d.Splits[m.Split].Rows {
				return false
			}
		}
		rows += rowsOf(members)
	}
	return rows == d.Rows && b.Interleave > 0
}

// Close frees the open bundles.
func (r *Reader) Close() error {
	r.open.closeAll()
	return nil
}

// Check makes sure that this machine has the files that were scanned.
func (r *Reader) Check(ctx context.Context) error { return r.d.checkFiles(ctx) }

// Expect says how many bundles a pass reads in turn, and how many passes run at once. That bounds the open bundles.
func (r *Reader) Expect(interleave, passes int) { r.open.expect(interleave, passes) }

// Finish says that a pass has asked for its last piece of a bundle, which may then make room for another.
func (r *Reader) Finish(bundle int) { r.open.finish(bundle) }

// Piece returns piece i of a part of a plan's bundle. The rows must not be changed, and their Bytes method gives their size.
func (r *Reader) Piece(ctx context.Context, plan Plan, part Part, i int) (*feature.Rows, error) {
	bundle, err := r.bundleOf(ctx, plan, part, i)
	if err != nil {
		return nil, err
	}
	defer r.open.release(bundle)
	count := plan.PieceRows(part, i)
	rows := r.newRows(count)
	if err := r.eachRun(bundle, plan, part, i, func(packed []byte) {
		for len(packed) > 0 {
			packed = r.format.unpack(rows, packed)
		}
	}); err != nil {
		return nil, err
	}
	r.complete(rows, count)
	return rows, nil
}

// bundleOf returns the bundle of a piece, which the caller must release.
func (r *Reader) bundleOf(ctx context.Context, plan Plan, part Part, i int) (*openBundle, error) {
	all := r.bundles.Members
	if plan.Bundle < 0 || plan.Bundle >= len(all) || plan.Total != rowsOf(all[plan.Bundle]) ||
		(plan.Largest > 0) != (len(all) > 1) || plan.Held < 0 || plan.Held > plan.Total || i < 0 || i >= plan.Pieces(part) {
		return nil, fmt.Errorf("the data has no piece %d in a bundle %d of %d rows", i, plan.Bundle, plan.Total)
	}
	return r.open.acquire(ctx, plan.Bundle, func(memory int) (*decoded, error) { return r.decode(ctx, plan, memory) })
}

// eachRun visits the packed rows of a piece, a run at a time. If the bundle has a file, a run lasts only until the next.
func (r *Reader) eachRun(bundle *openBundle, plan Plan, part Part, i int, visit func(packed []byte)) error {
	size := plan.blockRows()
	var scratch []byte
	for _, run := range plan.runs(part, i) {
		block := run.first / size
		packed, err := bundle.spool.block(bundle.starts[block], bundle.starts[block+1], &scratch)
		if err != nil {
			return err
		}
		packed = packed[r.format.size(packed, run.first%size):]
		visit(packed[:r.format.size(packed, run.count)])
	}
	return nil
}

// newRows returns rows with room for what is unpacked of a piece.
func (r *Reader) newRows(count int) *feature.Rows {
	if r.format.varying {
		return r.enc.NewRows(count)
	}
	return &feature.Rows{Keys: make([]uint64, 0, count*r.format.fields), Dense: make([]float32, 0, count*r.format.dense)}
}

// complete gives so many unpacked rows what their format has left out.
func (r *Reader) complete(rows *feature.Rows, count int) {
	if !r.format.varying {
		r.pattern.Complete(rows, count)
	}
}
