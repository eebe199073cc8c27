package feature

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/compute"
)

// A long list that stands for many rows makes much work of a small request. These limits count it once for each row.
const (
	// mostEntries is the most keys in a request.
	mostEntries = 1 << 25
	// batchEntries bounds a batch's rows times the keys of its longest, as a module pads its lists. One row may have more.
	batchEntries = 1 << 20
)

// Batch is some rows of a request, and the keys to look up for them.
type Batch struct {
	Rows
	// Lookups has the keys of the rows, but those of a cell that stands for every row only once.
	// Index gives each entry's place there.
	Lookups []uint64
	Index   []int32
	// IDs has the places in Lookups of the categories, list items and sparse features.
	// Those of a cell that stands for every row are only in a request's first batch.
	IDs []int32
	// Shared says of each field whether the request gave one cell for every row. Sharing such a field's arithmetic changes the
	// last bits of a score, so that is not done for a column which is absent.
	Shared []bool
}

// LeaveOutIDs takes some fields' keys out of b.IDs. A nil list names none.
func (b *Batch) LeaveOutIDs(fields []bool) {
	if fields == nil {
		return
	}
	kept := make([]bool, len(b.Lookups))
	for entry, field := range b.Fields {
		if !fields[field] {
			kept[b.Index[entry]] = true
		}
	}
	b.IDs = slices.DeleteFunc(b.IDs, func(place int32) bool { return !kept[place] })
}

// bounds returns the range of the part's keys that belong to the rows from lo up to hi.
func (p *part) bounds(lo, hi int) (first, end int) {
	if p.shared {
		lo, hi = 0, 1
	}
	if len(p.Offsets) == 0 {
		return lo, hi
	}
	return int(p.Offsets[lo]), int(p.Offsets[hi])
}

// Entries counts the keys of all the request's rows.
func (c *ColumnEncoder) Entries() (entries int) {
	for i := range c.fields {
		if p := &c.fields[i]; p.shared {
			entries += len(p.Keys) * c.rows
		} else {
			entries += len(p.Keys)
		}
	}
	return entries
}

func checkEntries(entries int) error {
	if entries > mostEntries {
		return fmt.Errorf("the rows have %d values, counting a single cell once for each row, and the limit is %d", entries, mostEntries)
	}
	return nil
}

// Fill replaces b with up to most of the request's rows, from row lo on. It takes fewer if their lists are very long.
func (c *ColumnEncoder) Fill(b *Batch, lo, most int) {
	c.placeRows(b, lo, min(lo+most, c.rows))
	b.Lookups, b.IDs, b.Shared, c.sources = b.Lookups[:0], b.IDs[:0], b.Shared[:0], c.sources[:0]
	for i := range c.fields {
		p := &c.fields[i]
		b.Shared = append(b.Shared, p.shared && !p.absent)
		c.sources = append(c.sources, b.addLookups(p, lo))
	}
	c.fillEntries(b, lo)
	c.fillDense(b, lo)
}

// entrySource says where in a batch's lookups the keys of a field are.
type entrySource struct {
	// list is nil if each row has one key. That of row i is then at first + i*step.
	list        *part
	first, step int32
}

// addLookups adds the keys that a part has for the batch's rows, which begin with row lo.
func (b *Batch) addLookups(p *part, lo int) entrySource {
	first, end := p.bounds(lo, lo+b.Len())
	from := entrySource{first: int32(len(b.Lookups)), step: 1}
	if p.shared {
		from.step = 0
	}
	if len(p.Offsets) > 0 {
		from.list = p
	}
	b.Lookups = append(b.Lookups, p.Keys[first:end]...)
	if p.ids && (!p.shared || lo == 0) {
		for i, key := range p.Keys[first:end] {
			if key != p.missing {
				b.IDs = append(b.IDs, from.first+int32(i))
			}
		}
	}
	return from
}

// placeRows sets the batch's offsets.
func (c *ColumnEncoder) placeRows(b *Batch, lo, hi int) {
	// Each row's length is counted in the place of its end.
	b.Offsets = compute.Resize(b.Offsets, hi-lo+1)
	clear(b.Offsets)
	lengths, common := b.Offsets[1:], 0
	for i := range c.fields {
		p := &c.fields[i]
		if p.shared || len(p.Offsets) == 0 {
			first, end := p.bounds(0, 1)
			common += end - first
			continue
		}
		for row := range lengths {
			lengths[row] += p.Offsets[lo+row+1] - p.Offsets[lo+row]
		}
	}
	longest := 0
	for row := range lengths {
		length := common + int(lengths[row])
		longest = max(longest, length)
		if row > 0 && (row+1)*longest > batchEntries {
			b.Offsets = b.Offsets[:row+1]
			return
		}
		b.Offsets[row+1] = b.Offsets[row] + uint32(length)
	}
}

// fillEntries goes row by row, and so writes its memory in order.
func (c *ColumnEncoder) fillEntries(b *Batch, lo int) {
	entries := int(b.Offsets[b.Len()])
	index, values, fields := compute.Resize(b.Index, entries), compute.Resize(b.Values, entries), compute.Resize(b.Fields, entries)
	at := 0
	for row := range b.Len() {
		for field, from := range c.sources {
			p := from.list
			if p == nil {
				index[at], values[at], fields[at] = from.first+int32(row)*from.step, 1, uint16(field)
				at++
				continue
			}
			ofBatch, _ := p.bounds(lo, lo)
			first, end := p.bounds(lo+row, lo+row+1)
			for i := first; i < end; i++ {
				index[at], values[at], fields[at] = from.first+int32(i-ofBatch), p.Values[i], p.Fields[i]
				at++
			}
		}
	}
	keys, lookups := compute.Resize(b.Keys, entries), b.Lookups
	for entry, place := range index {
		keys[entry] = lookups[place]
	}
	b.Keys, b.Index, b.Values, b.Fields = keys, index, values, fields
}

func (c *ColumnEncoder) fillDense(b *Batch, lo int) {
	rows, width, column := b.Len(), c.denseWidth, 0
	b.Dense = compute.Resize(b.Dense, rows*width)
	for _, parts := range [][]part{c.fields, c.vectors} {
		for i := range parts {
			p := &parts[i]
			from, step := lo*p.width, p.width
			if p.shared {
				from, step = 0, 0
			}
			switch p.width {
			case 0:
			case 1:
				for row := range rows {
					b.Dense[row*width+column] = p.Dense[from+row*step]
				}
			default:
				for row := range rows {
					copy(b.Dense[row*width+column:][:p.width], p.Dense[from+row*step:])
				}
			}
			column += p.width
		}
	}
}
