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
	// Lookups has the keys of the rows, but those of a cell that stands for every row only once, and few other repeats.
	// Index gives each entry's place there.
	Lookups []uint64
	Index   []int32
	// IDs has the places in Lookups of the categories, list items and sparse features.
	// Those of a cell that stands for every row are only in a request's first batch.
	IDs []int32
	// Shared says of each field whether the request gave one cell for every row. Sharing such a field's arithmetic changes the
	// last bits of a score, so that is not done for a column which is absent.
	Shared []bool

	// recent has places in Lookups, by the low bits of their keys.
	recent [1024]int32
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
	entries := int(b.Offsets[b.Len()])
	b.Keys, b.Index = compute.Resize(b.Keys, entries), compute.Resize(b.Index, entries)
	b.Values, b.Fields = compute.Resize(b.Values, entries), compute.Resize(b.Fields, entries)
	b.Lookups, b.IDs, b.Shared = b.Lookups[:0], b.IDs[:0], b.Shared[:0]
	c.next = append(c.next[:0], b.Offsets[:b.Len()]...)
	for i := range c.fields {
		p, first := &c.fields[i], len(b.Lookups)
		b.Shared = append(b.Shared, p.shared && !p.absent)
		counted := p.ids && (!p.shared || lo == 0)
		if len(p.Offsets) == 0 {
			c.fillSingles(b, p, lo, uint16(i), counted)
			continue
		}
		c.fillLists(b, p, lo)
		if !counted {
			continue
		}
		for place := first; place < len(b.Lookups); place++ {
			if b.Lookups[place] != p.missing {
				b.IDs = append(b.IDs, int32(place))
			}
		}
	}
	c.fillDense(b, lo)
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

func (c *ColumnEncoder) fillSingles(b *Batch, p *part, lo int, field uint16, counted bool) {
	first, end := p.bounds(lo, lo+b.Len())
	own, keys, index, values, fields, next := p.Keys[first:end], b.Keys, b.Index, b.Values, b.Fields, c.next
	var key uint64
	var place int32
	for row, at := range next {
		// A shared cell has only the first row's key.
		if row < len(own) {
			key, place = own[row], b.placeOf(own[row])
			if counted && key != p.missing {
				b.IDs = append(b.IDs, place)
			}
		}
		keys[at], index[at], values[at], fields[at] = key, place, 1, field
		next[row]++
	}
}

// placeOf adds a key to the lookups, unless it was added lately. Buckets and common categories repeat in most rows.
func (b *Batch) placeOf(key uint64) int32 {
	// A key is a hash, so its low bits will do. What an earlier batch has left here fails the comparison, or is right.
	place := &b.recent[key%uint64(len(b.recent))]
	if int(*place) >= len(b.Lookups) || b.Lookups[*place] != key {
		*place = int32(len(b.Lookups))
		b.Lookups = append(b.Lookups, key)
	}
	return *place
}

func (c *ColumnEncoder) fillLists(b *Batch, p *part, lo int) {
	first, end := p.bounds(lo, lo+b.Len())
	shift := len(b.Lookups) - first
	b.Lookups = append(b.Lookups, p.Keys[first:end]...)
	for row, at := range c.next {
		first, end := p.bounds(lo+row, lo+row+1)
		copy(b.Keys[at:], p.Keys[first:end])
		copy(b.Values[at:], p.Values[first:end])
		copy(b.Fields[at:], p.Fields[first:end])
		for i := range end - first {
			b.Index[int(at)+i] = int32(shift + first + i)
		}
		c.next[row] += uint32(end - first)
	}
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
