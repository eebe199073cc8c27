package variable

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

const (
	pageFloats = 1 << 20
	// With its header a shard stays within 16 MiB, which S3 is sent in one request.
	shardFloats = 4<<20 - 1<<10
	// A scan of a twin reads this much at a time.
	twinReadFloats = 1 << 16

	// ShardsAtOnce is how many shards a server writes at a time. One is gathered while the other goes to the store.
	ShardsAtOnce = 2
)

// Scan returns the rows whose keys' hashes are `from` or above, in that order, up to a page.
func (t *Table) Scan(saved bool, from uint64) (*pb.Page, error) {
	return t.scan(saved, from, t.rowsIn(pageFloats))
}

// ScanShard is Scan up to the size of a shard. Where it stops depends only on the keys that the share holds.
func (t *Table) ScanShard(saved bool, from uint64) (*pb.Page, error) {
	return t.scan(saved, from, t.rowsIn(shardFloats))
}

// ShardBytes is about the most that ScanShard allocates.
func (t *Table) ShardBytes(saved bool) int {
	const keyBytes, orderBytes = 8, 12
	bytes := min(t.Len(saved), t.rowsIn(shardFloats)) * (keyBytes + 4*t.width)
	if !saved {
		bytes += orderBytes * (t.rows.Len() - len(t.rows.order))
	}
	return bytes
}

// rowsIn returns how many rows, with their keys, take the room of that many floats.
func (t *Table) rowsIn(floats int) int { return max(floats/(t.width+2), 1) }

func (t *Table) scan(saved bool, from uint64, most int) (*pb.Page, error) {
	if saved {
		return t.saved.scan(t.own.columns, from, most)
	}
	table := &t.rows
	table.extendOrder()
	rest := table.order[table.search(table.order, from):]
	n := min(most, len(rest))
	page := &pb.Page{Keys: make([]uint64, 0, n), Rows: make([]float32, 0, n*t.width)}
	for _, row := range rest[:n] {
		head, record := table.Row(row)
		page.Keys = append(page.Keys, head.Key())
		page.Rows = append(page.Rows, record[t.own.weights:][:t.width]...)
	}
	if n < len(rest) {
		page.Next = table.hashOf(rest[n])
	} else {
		table.order = nil
	}
	return page, nil
}

func (s *tracked) hashOf(row uint32) uint64 { return compute.HashKey(keyOf(s.Words(row))) }

// search returns the first place in an order whose row has that hash or a higher one.
func (s *tracked) search(order []uint32, hash uint64) int {
	at, _ := slices.BinarySearchFunc(order, hash, func(row uint32, hash uint64) int { return cmp.Compare(s.hashOf(row), hash) })
	return at
}

// extendOrder sorts the rows that the order lacks, and merges them into it from the back.
// So a scan sorts each row once, even of a table that grows meanwhile.
func (s *tracked) extendOrder() {
	first := uint32(len(s.order))
	added := orderByHash(s.Len()-len(s.order), func(i uint32) uint64 { return s.hashOf(first + i) })
	end := len(s.order)
	s.order = slices.Grow(s.order, len(added))[:s.Len()]
	for before, i := range slices.Backward(added) {
		row, at := first+uint32(i), 0
		if end > 0 {
			at = s.search(s.order[:end], s.hashOf(row))
		}
		copy(s.order[at+before+1:], s.order[at:end])
		s.order[at+before], end = row, at
	}
}

// scan is Table.scan for the twin. It reads a few blocks at a time, as the columns may be a small part of each row.
func (w *twin) scan(c columns, from uint64, most int) (_ *pb.Page, err error) {
	// The first block may begin before the page does.
	start := w.blockOf(from)
	room := min(most, w.rows-start)
	page := &pb.Page{Keys: make([]uint64, 0, room), Rows: make([]float32, 0, room*c.width)}
	var rows []float32
	for first := start; first < w.rows; first += len(rows) / w.stride {
		rows, err = w.read(rows, first, max(twinReadFloats/w.stride, 1))
		if err != nil {
			return nil, err
		}
		for row := range slices.Chunk(rows, w.stride) {
			key := keyOf(row)
			hash := compute.HashKey(key)
			if hash < from {
				continue
			}
			if len(page.Keys) == most {
				page.Next = hash
				return page, nil
			}
			page.Keys = append(page.Keys, key)
			page.Rows = append(page.Rows, row[slab.HeadWords+c.weights:][:c.width]...)
		}
	}
	return page, nil
}
