package dataset

import (
	"cmp"
	"context"
	"sync"
)

// placeAll is [decoder.readAll] for a bundle that fits in memory and whose rows have one size. Each row's place is then known ahead, so
// the lanes put their rows there themselves, and none is copied or waits for another.
func (d *decoder) placeAll(ctx context.Context, members []Member, lanes int) error {
	firsts, total := make([]int64, len(members)), int64(0)
	for i, m := range members {
		firsts[i] = total
		total += m.rows()
	}
	size, stirred := d.format.size(nil, 1), int64(d.stirred)
	d.spool.pending = d.spool.pending[:total*size]
	for row := int64(0); row < total; row += d.block {
		d.starts = append(d.starts, row*size)
	}
	usual, last := d.places(stirred), d.places(total%stirred)
	place := func(row int64) []byte {
		within := row % stirred
		first, places := row-within, usual
		if first+stirred > total {
			places = last
		}
		start := (first + places[within]) * size
		return d.spool.pending[start : start+size : start+size]
	}
	// A failure stops only its own lane, so the one that is named is the first in the data's order.
	errs := make([]error, len(members))
	var running sync.WaitGroup
	for first := range lanes {
		running.Go(func() {
			l := newLane(d.Reader)
			defer l.end()
			for i := first; i < len(members); i += lanes {
				row := firsts[i]
				next := place(row)
				errs[i] = l.each(ctx, members[i], func() error {
					d.format.pack(next[:0], &l.row)
					// The next row's place comes into the cache while that row is encoded.
					row = min(row+1, total-1)
					next = place(row)
					prefetch(next)
					return nil
				})
				if errs[i] != nil {
					return
				}
			}
		})
	}
	running.Wait()
	return cmp.Or(errs...)
}

// places returns where [decoder.flush] would put each of so many waiting rows.
func (d *decoder) places(count int64) []int64 {
	places, next := make([]int64, count), int64(0)
	for row := range d.stir(count) {
		places[row] = next
		next++
	}
	return places
}
