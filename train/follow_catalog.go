package train

import (
	"context"
	"slices"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// recentSlots is about how many of a stream's latest rows give their items as negatives.
const recentSlots = 8192

// itemTables are what retrieval on a stream has in place of a fixed catalog. Each batch writes both in the push of its gradient.
type itemTables struct {
	// Catalog is a [catalog.Table].
	Catalog ps.Table
	// Recent has the key of an item in each of its slots, and every row of the stream overwrites one at random. A range may have a
	// single row, so its own items would not do for negatives.
	Recent ps.Table
}

// declareItems gives the catalog's rows the life of the embeddings. They are only ever set, so their optimizer does nothing.
func (f *fitting) declareItems(ctx context.Context, width int, budget int64) (err error) {
	m, tables := f.Config.Model, new(itemTables)
	tables.Catalog, err = f.c.Table(ctx, "train/catalog", width, ps.SGD(1),
		ps.ExpireAfter(m.ExpireAfter), ps.EvictAfter(m.EvictAfter), ps.MemoryBudget(budget))
	if err != nil {
		return refusedSetting(err)
	}
	tables.Recent, err = f.c.Table(ctx, "train/recent-items", catalog.KeyWidth, ps.SGD(1))
	f.itemTables = tables
	return err
}

// itemWriter holds the memory of a piece's writes to the [itemTables].
type itemWriter struct {
	itemTables
	table catalog.Table
	side  feature.Side
	field int

	items, slots   ps.Keys
	rows, recent   []float32
	keys, slotsHit []uint64
	features       feature.Example
}

// drawFromStream has the stepper draw its negatives from the items of a range and of the latest rows, as if those were all the data.
//
// The latest rows may be others when a piece runs again, and so may its negatives. Its examples and their own keys stay the same.
func (s *stepper) drawFromStream(ctx context.Context, tables itemTables, rows *feature.Rows) (*itemWriter, error) {
	enc := s.encoding
	w := &itemWriter{itemTables: tables, table: catalog.TableOf(enc), side: enc.Side(enc.ItemColumns()), field: enc.ItemField()}
	var pool catalog.Collector
	if err := w.observeRecent(ctx, &pool); err != nil {
		return nil, err
	}
	for i := range rows.Len() {
		w.side.Take(&w.features, rows, i)
		pool.Observe(0, rows.Key(i, w.field), []byte(rows.Items[i]), w.features)
	}
	s.candidates.draw = model.NewDraw(enc, pool.Values(true))
	if s.module != nil {
		s.candidates.draw.KeepIDs()
	}
	return w, nil
}

// observeRecent passes over the empty slots and the items that have expired, as the catalog has no row for either.
func (w *itemWriter) observeRecent(ctx context.Context, pool *catalog.Collector) error {
	keys := make([]uint64, recentSlots)
	for slot := range keys {
		keys[slot] = uint64(slot)
	}
	slots, err := w.Recent.Lookup(ctx, keys)
	if err != nil {
		return err
	}
	for slot := range keys {
		keys[slot] = catalog.GetKey(slots[slot*catalog.KeyWidth:][:catalog.KeyWidth])
	}
	width := w.table.Width()
	w.items.Reset(keys)
	w.rows = compute.Resize(w.rows, w.items.Len()*width)
	if err := ps.Do(ctx, w.Catalog.LookupOp(&w.items, w.rows)); err != nil {
		return err
	}
	counts := make([]int, w.items.Len())
	for _, place := range w.items.Index() {
		counts[place]++
	}
	var item catalog.Item
	for place, key := range w.items.IDs() {
		if err := w.table.Get(&item, w.rows[place*width:][:width]); err != nil {
			return err
		}
		if len(item.Text) == 0 {
			continue
		}
		for range counts[place] {
			pool.Observe(0, key, item.Text, item.Features)
		}
	}
	return nil
}

// push adds the writes for a batch, which has the given rows of its range. Those of the batch before must have been sent.
func (w *itemWriter) push(ops []ps.Op, batch *feature.Rows, indexes []int32, seed uint64) []ps.Op {
	w.keys, w.slotsHit = w.keys[:0], w.slotsHit[:0]
	for i, index := range indexes {
		w.keys = append(w.keys, batch.Key(i, w.field))
		w.slotsHit = append(w.slotsHit, compute.HashName("recent", seed, uint64(index))%recentSlots)
	}
	w.items.Reset(w.keys)
	w.slots.Reset(w.slotsHit)
	width := w.table.Width()
	w.rows, w.recent = compute.Resize(w.rows, w.items.Len()*width), compute.Resize(w.recent, w.slots.Len()*catalog.KeyWidth)
	for i, key := range w.keys {
		w.side.Take(&w.features, batch, i)
		w.table.Put(w.rows[int(w.items.Index()[i])*width:][:width], batch.Items[i], w.features)
		catalog.PutKey(w.recent[w.slots.Index()[i]*catalog.KeyWidth:][:catalog.KeyWidth], key)
	}
	return append(ops, w.Catalog.SetOp(&w.items, w.rows), w.Recent.SetOp(&w.slots, w.recent))
}

type setItemsArgs struct {
	Catalog ps.Table
	Keys    []uint64
	Rows    []float32
}

var setItems = closure.Register("train/warm-items", func(ctx context.Context, a setItemsArgs) (struct{}, error) {
	return struct{}{}, a.Catalog.Set(ctx, a.Keys, a.Rows)
})

// loadOriginItems starts the catalog with the earlier model's.
func (f *fitting) loadOriginItems(ctx context.Context) error {
	o, enc := f.data.Origin, f.data.Encoding
	earlier, err := o.valuesOf(ctx, o.Encoding.ItemField())
	if err != nil || earlier == nil {
		return err
	}
	var kept []int
	for i := range earlier.Len() {
		if len(earlier.Text(i)) <= feature.MaxItemBytes {
			kept = append(kept, i)
		}
	}
	if lost := earlier.Len() - len(kept); lost > 0 {
		f.note("warning: items of the earlier model that are left out for having over %d bytes: %d", feature.MaxItemBytes, lost)
	}
	const pageFloats = 1 << 16
	table, carry := catalog.TableOf(enc), enc.Carry(o.Encoding, enc.ItemColumns())
	width := table.Width()
	pages := slices.Collect(slices.Chunk(kept, pageFloats/width+1))
	pass := coordinator.Pass{Name: "train/warm-items", Pieces: len(pages)}
	return coordinator.RunPass(ctx, f.c, pass, setItems, func(page int) setItemsArgs {
		a := setItemsArgs{Catalog: f.itemTables.Catalog, Rows: make([]float32, len(pages[page])*width)}
		for i, item := range pages[page] {
			a.Keys = append(a.Keys, earlier.Keys[item])
			table.Put(a.Rows[i*width:][:width], earlier.Text(item), carry(earlier.Features, item))
		}
		return a
	}, nil)
}
