package variable

import (
	"cmp"
	"io"
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/params/spool"
)

const (
	// A variable's saved twin stays in memory only up to this size, on all partitions together.
	smallTwinBytes = 32 << 20
	// A look-up in a table's twin reads about this much.
	blockBytes = 1 << 10
)

// newTwinSpool returns the place for one share of a twin, which has about `whole` bytes on all partitions.
func newTwinSpool(space spool.Space, share, whole int) *spool.Spool {
	if share == 0 || max(share, whole) <= smallTwinBytes && space.Spare(share) {
		return spool.InMemory(make([]byte, share))
	}
	return space.OnDisk()
}

// twin is a table's saved weights. Its rows are laid out as a slab's, without the optimizer's state unless the variable saves that,
// and are in the order of their keys' hashes. So they can lie in a file, with one hash in memory for each block.
type twin struct {
	stride    int
	blockRows int
	rows      int
	content   *spool.Spool
	// firsts holds the hash of each block's first row.
	firsts []uint64
}

// newTwin returns an empty twin with room for that many rows.
func (t *Table) newTwin(space spool.Space, rows int) *twin {
	stride := slab.HeadWords + t.width
	if t.rule.SavesState {
		stride = slab.HeadWords + t.rule.record
	}
	share := 4 * stride * rows
	content := newTwinSpool(space, share, share*t.rule.partitions)
	return &twin{stride: stride, blockRows: max(blockBytes/(4*stride), 1), content: content}
}

func keyOf(row []float32) uint64 {
	head, _ := slab.Split(row)
	return head.Key()
}

func (w *twin) add(row []float32) {
	if w.rows%w.blockRows == 0 {
		w.firsts = append(w.firsts, compute.HashKey(keyOf(row)))
	}
	w.rows++
	w.content.Add(compute.Bytes(row))
}

// twinOf copies the keys and weights of some rows, which may be in any order.
func (t *Table) twinOf(space spool.Space, rows int, rowAt func(uint32) []float32) (*twin, error) {
	if refusal := space.Borrow(8*rows, "the weights cannot be saved"); refusal != nil {
		return nil, refusal
	}
	w := t.newTwin(space, rows)
	copied := make([]float32, w.stride)
	head, _ := slab.Split(copied)
	for _, row := range orderByHash(rows, func(row uint32) uint64 { return compute.HashKey(keyOf(rowAt(row))) }) {
		copy(copied, rowAt(uint32(row)))
		head.Clock = 0
		if !t.rule.SavesState {
			head.Steps = 0
		}
		w.add(copied)
	}
	return w, w.content.Finish()
}

func (t *Table) setTwin(w *twin) {
	t.saved.content.Close()
	t.saved = w
}

// importTwin reads a twin of that many words. Any order of rows is valid in a checkpoint.
func (t *Table) importTwin(space spool.Space, length uint64, from io.Reader) error {
	rows := length / uint64(t.saved.stride)
	if rows > math.MaxUint32 {
		return errShape
	}
	w := t.newTwin(space, int(rows))
	sorted, last := true, uint64(0)
	err := readBatches(from, length, w.stride, func(batch []float32) {
		for row := range slices.Chunk(batch, w.stride) {
			hash := compute.HashKey(keyOf(row))
			sorted, last = sorted && hash >= last, hash
			w.add(row)
		}
	})
	t.setTwin(w)
	if err := cmp.Or(err, w.content.Finish()); err != nil || sorted {
		return err
	}
	return t.sortTwin(space)
}

func (t *Table) sortTwin(space spool.Space) error {
	old := t.saved
	if refusal := space.Borrow(old.content.Len(), "the saved weights cannot be loaded"); refusal != nil {
		return refusal
	}
	all, err := old.read(nil, 0, old.rows)
	if err != nil {
		return err
	}
	w, err := t.twinOf(space, old.rows, func(row uint32) []float32 { return all[int(row)*old.stride:][:old.stride] })
	if err == nil {
		t.setTwin(w)
	}
	return err
}

// read returns up to n rows from the one given, in the buffer's memory if that is enough.
func (w *twin) read(buffer []float32, first, n int) ([]float32, error) {
	buffer = compute.Resize(buffer, min(n, w.rows-first)*w.stride)
	return buffer, w.content.Read(compute.Bytes(buffer), 4*first*w.stride)
}

// blockOf returns the first row of the only block that can hold a hash.
func (w *twin) blockOf(hash uint64) int {
	block, found := slices.BinarySearch(w.firsts, hash)
	if !found {
		block = max(block-1, 0)
	}
	return block * w.blockRows
}

// lookup calls visit with each key's row, head included, or with nil if it has none.
func (w *twin) lookup(keys []uint64, visit func(i int, row []float32)) (err error) {
	var block []float32
	for i, key := range keys {
		if block, err = w.read(block, w.blockOf(compute.HashKey(key)), w.blockRows); err != nil {
			return err
		}
		rest := block
		for len(rest) > 0 && keyOf(rest) != key {
			rest = rest[w.stride:]
		}
		if len(rest) == 0 {
			visit(i, nil)
		} else {
			visit(i, rest[:w.stride])
		}
	}
	return nil
}
