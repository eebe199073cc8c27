package slab

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
)

func tableOf(rows int) *Table {
	table := New(1)
	for key := range uint64(rows) {
		table.Insert(key)
	}
	return table
}

func mustBeRowsOf(t *testing.T, table *Table, keys []uint64, rows []*float32) {
	t.Helper()
	for i, key := range keys {
		if rows[i] != table.findAddress(key) {
			t.Fatalf("key %d, at %d of %d, has the wrong row in a table of %d", key, i, len(keys), table.Len())
		}
	}
}

func TestTheAssemblyAgreesWithPlainGo(t *testing.T) {
	random, table, overflows := rand.New(rand.NewPCG(1, 1)), New(3), 0
	for key := range uint64(4 * chunkRows) {
		if key%41 == 0 {
			// The key 0 has the tag 0, as an empty slot has.
			keys := []uint64{0}
			for range random.IntN(Batch) {
				keys = append(keys, random.Uint64N(2*key+1))
			}
			got, want := make([]uint32, len(keys)), make([]uint32, len(keys))
			probe(table.buckets, keys, got)
			probeGo(table.buckets, keys, want)
			if !slices.Equal(got, want) {
				t.Fatalf("with %d rows the numbers are %v, want %v", key, got, want)
			}
			if slices.Contains(got, overflowed) {
				overflows++
			}
			got = append(got, uint32(key), uint32(key)-1, chunkRows+table.extra, chunkRows+table.extra-1)
			gotRows, wantRows := make([]*float32, len(got)), make([]*float32, len(got))
			locateAll(table, got, gotRows, 100)
			locateAllGo(table, got, wantRows, 100)
			if !slices.Equal(gotRows, wantRows) {
				t.Fatalf("with %d rows the addresses of %v differ", key, got)
			}
		}
		table.Insert(key ^ 1)
	}
	if overflows == 0 || table.extra == 0 {
		t.Errorf("%d batches overflowed and the first chunk has %d more rows, so a case is untested", overflows, table.extra)
	}
}

func TestBatchesAreEvenAndNeverTooLong(t *testing.T) {
	for n := range 5 * Batch {
		total := 0
		for batch := range Batches(make([]uint64, n)) {
			total += len(batch)
			if len(batch) > Batch || len(batch) < min(n, Batch/2-1) {
				t.Fatalf("%d keys have a batch of %d", n, len(batch))
			}
		}
		if total != n {
			t.Fatalf("the batches of %d keys have %d", n, total)
		}
	}
}

func TestHintsNeverGiveAWrongRow(t *testing.T) {
	const rows = 2 * hintedFrom
	keys := []uint64{1, 2, 3, 700, rows - 1, rows, rows + 1}
	changes := map[string]func(*Table){
		"nothing changes":      func(*Table) {},
		"an absent key comes":  func(table *Table) { table.Insert(rows + 1) },
		"the rows are renamed": func(table *Table) { table.Retain(func(h *Head) bool { return h.Key() != 2 }) },
		"every row goes":       func(table *Table) { table.Retain(func(*Head) bool { return false }) },
		"the last rows go":     func(table *Table) { table.Retain(func(h *Head) bool { return h.Key() < 700 }) },
		"many rows come": func(table *Table) {
			for key := range uint64(2 * chunkRows) {
				table.Insert(rows + 5 + key)
			}
		},
		"another batch has the same digest": func(table *Table) {
			table.hints.take(keys)
			table.FindAndRemember([]uint64{700, 6, rows - 1, 2*rows + 1}, 1, make([]*float32, 4))
		},
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			table, found := tableOf(rows), make([]*float32, len(keys))
			table.FindAndRemember(keys, 1, found)
			mustBeRowsOf(t, table, keys, found)
			change(table)
			if !slices.Contains(table.hints.digests[:], digest(keys)) {
				t.Fatal("the batch has no hints")
			}
			table.FindAgain(keys, 1, found)
			mustBeRowsOf(t, table, keys, found)
		})
	}
}

func TestARememberedBatchNeedsNoIndex(t *testing.T) {
	table, found := tableOf(hintedFrom), make([]*float32, 2)
	// Batches that never come again must not keep the others out.
	for key := range uint64(3 * hintedBatches) {
		table.FindAndRemember([]uint64{key, key + 1}, 1, found)
	}
	table.FindAndRemember([]uint64{500, 600}, 1, found)
	want := slices.Clone(found)
	clear(table.buckets)
	table.FindAgain([]uint64{500, 600}, 1, found)
	if !slices.Equal(found, want) {
		t.Error("the hints were not used")
	}
}

func TestInsertAllGivesEachAdmittedKeyOneRow(t *testing.T) {
	table, keys, rows := New(1), make([]uint64, 60), make([]*float32, 60)
	for first := uint64(0); first < 3*chunkRows; first += 10 {
		// Each batch has old keys and new ones, each three times over.
		for i := range keys {
			keys[i] = first + uint64(i%20)
		}
		table.FindAll(keys, 1, rows)
		admit := func(i int) bool { return keys[i]%5 > 0 }
		table.InsertAll(keys, rows, admit, func(key uint64, floats []float32) { floats[0] += float32(key) })
		mustBeRowsOf(t, table, keys, rows)
		for i, row := range rows {
			if admit(i) != (row != nil) || row != nil && table.At(row)[HeadWords] != float32(keys[i]) {
				t.Fatalf("key %d has the row %v", keys[i], row)
			}
		}
		if want := int(first+20) / 5 * 4; table.Len() != want {
			t.Fatalf("%d rows, want %d", table.Len(), want)
		}
	}
}

func TestAnIndexFindsSlotsThatOverflowItsEnd(t *testing.T) {
	x := make(index, 4)
	const last = ^uint32(0)
	for i := range uint32(3 * bucketSlots) {
		x.place(uint64(last-i)<<32 | uint64(i+1))
	}
	for i := range uint32(3 * bucketSlots) {
		if got := x.guess(last - i); got != i {
			t.Errorf("tag %d has row %d", i, got)
		}
	}
	if got := x.guess(uint32(compute.HashKey(1))); got != Absent {
		t.Errorf("a tag that is absent has row %d", got)
	}
}
