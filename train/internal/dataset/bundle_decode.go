package dataset

import (
	"context"
	"iter"
	"runtime"
	"sync"

	"github.com/muster/muster/train/internal/feature"
)

const (
	// At least fewestLanes members are read at once, which hides the latency of S3, and uses the slots that wait for the bundle.
	// Splits whose rows take more than shortSplitBytes are read one at a time, as several bundles of those are opened at once.
	fewestLanes, shortSplitBytes = 8, 8 << 20
	// stirredBytes is about the size of the rows that are reordered among themselves. It decides which rows a piece has, so it is part of
	// the format of a stored job.
	stirredBytes = 512 << 10
)

// decoded is an open bundle: its encoded rows.
type decoded struct {
	spool *spool
	// starts has the offset of each block of rows, and then the end of the last.
	starts []int64
}

// decoder puts the rows of one bundle's members together.
type decoder struct {
	*Reader
	decoded
	// estimate is about how many bytes the rows will take.
	estimate    int64
	rows, block int64
	// Up to stirred rows wait to be reordered. They lie in the lanes' chunks, of which spent has those that no further row will come from.
	waiting [][]byte
	stirred int
	spent   []*packedRows
}

// newDecoder returns a decoder that holds up to the given bytes of a bundle in memory.
func (r *Reader) newDecoder(plan Plan, memory int) *decoder {
	d := &decoder{Reader: r, block: plan.blockRows(), stirred: int(stirredBytes/r.format.estimate(Split{Rows: 1}, 1)) + 1}
	for _, m := range r.bundles.Members[plan.Bundle] {
		d.estimate += r.format.estimate(r.d.Splits[m.Split], m.rows())
	}
	d.spool = newSpool(d.estimate, memory)
	return d
}

// decode reads and encodes a bundle, and holds up to the given bytes of it in memory.
func (r *Reader) decode(ctx context.Context, plan Plan, memory int) (*decoded, error) {
	members := r.bundles.Members[plan.Bundle]
	d, lanes := r.newDecoder(plan, memory), 1
	if d.estimate <= shortSplitBytes*int64(len(members)) {
		lanes = min(max(fewestLanes, runtime.GOMAXPROCS(0)), len(members))
	}
	read := d.readAll
	if !r.format.varying && d.estimate <= int64(memory) {
		read = d.placeAll
	}
	if err := read(ctx, members, lanes); err != nil {
		d.spool.close()
		return nil, orCancelled(ctx, err)
	}
	return &decoded{d.spool, append(d.starts, d.spool.size())}, nil
}

// readAll deals the members to some lanes, and takes their rows in the members' order. So the number of lanes changes nothing.
func (d *decoder) readAll(ctx context.Context, members []Member, count int) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lanes := make([]*lane, count)
	for i := range lanes {
		lanes[i] = newLane(d.Reader)
		running.Go(func() { lanes[i].run(ctx, members, i, count) })
	}
	for i, m := range members {
		if err := d.take(lanes[i%count], m.rows()); err != nil {
			return err
		}
	}
	return d.flush()
}

// take adds the rows of a lane's next member to the waiting ones.
func (d *decoder) take(from *lane, rows int64) error {
	for rows > 0 {
		chunk, open := <-from.chunks
		if !open {
			return from.err
		}
		for i := range chunk.count() {
			d.waiting = append(d.waiting, chunk.row(i))
			if len(d.waiting) < d.stirred {
				continue
			}
			if err := d.flush(); err != nil {
				return err
			}
		}
		rows -= int64(chunk.count())
		d.spent = append(d.spent, chunk)
	}
	return nil
}

// stir visits the numbers of so many rows in a scattered order. A piece takes whole blocks, so otherwise the rows of one user of sorted
// data would all be in a piece or two, or all be held out.
func (d *decoder) stir(count int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		step, row := int64(1), int64(0)
		if count > 0 && (len(d.bundles.Members) > 1 || d.enc.Task == feature.Retrieval) {
			step, row = scatter(count, 0)
		}
		for range count {
			if !yield(row) {
				return
			}
			row += step
			if row >= count {
				row -= count
			}
		}
	}
}

// flush stirs the waiting rows into the spool.
func (d *decoder) flush() error {
	for row := range d.stir(int64(len(d.waiting))) {
		// A block's length is a power of two.
		if d.rows&(d.block-1) == 0 {
			if err := d.spool.spill(); err != nil {
				return err
			}
			d.starts = append(d.starts, d.spool.size())
		}
		d.spool.pending = append(d.spool.pending, d.waiting[row]...)
		d.rows++
	}
	for _, chunk := range d.spent {
		spareChunks.Put(chunk)
	}
	d.waiting, d.spent = d.waiting[:0], d.spent[:0]
	return nil
}
