package slab

import (
	"flag"
	"io"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties(testkit.Size(30, 5))
	_ = flag.Set("rapid.steps", "12")
	os.Exit(m.Run())
}

func reload(from *Table) (*Table, error) {
	all, to := slices.Concat(from.Chunks()...), New(from.stride-HeadWords)
	return to, to.Load(len(all), func(into []float32) error {
		all = all[copy(into, all):]
		return nil
	})
}

func TestTableIsAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.SampledFrom([]int{0, 1, 5, 50}).Draw(t, "width")
		table, model, next := New(width), map[uint64]bool{}, rapid.Uint64().Draw(t, "first")
		t.Repeat(map[string]func(*rapid.T){
			"insert": func(t *rapid.T) {
				for range rapid.SampledFrom([]int{1, 7, 100, chunkRows - 1, chunkRows}).Draw(t, "rows") {
					key := next * compute.HashStep
					head, floats := table.Row(table.Insert(key))
					if head.Steps != 0 || slices.ContainsFunc(floats, func(x float32) bool { return x != 0 }) {
						t.Fatalf("a new row holds %v %v", head, floats)
					}
					for head.Steps = uint32(key); len(floats) > 0; floats = floats[1:] {
						floats[0] = float32(key % 1000)
					}
					model[key], next = true, next+1
				}
			},
			"retain": func(t *rapid.T) {
				most := rapid.SampledFrom([]int{0, 1, 3, chunkRows + int(table.extra), chunkRows + int(table.extra) + 1}).Draw(t, "most")
				every := rapid.Uint64Range(1, 3).Draw(t, "every")
				table.Retain(func(h *Head) bool {
					model[h.Key()] = most > 0 && h.Key()%every == 0
					if model[h.Key()] {
						most--
					}
					return model[h.Key()]
				})
			},
			"reload": func(t *rapid.T) {
				var err error
				if table, err = reload(table); err != nil {
					t.Fatal(err)
				}
			},
			"": func(t *rapid.T) { agree(t, table, model) },
		})
	})
}

// visited returns the numbers of the rows that Visit gives.
func visited(table *Table, keys []uint64) []uint32 {
	numbers := map[*float32]uint32{}
	for row := range uint32(table.Len()) {
		numbers[&table.Words(row)[0]] = row
	}
	rows := slices.Repeat([]uint32{Absent}, len(keys))
	table.Visit(keys, table.stride-HeadWords, func(i int, row []float32) {
		if row != nil {
			rows[i] = numbers[&row[0]]
		}
	})
	return rows
}

func TestAVisitSeesTheRowsThatItInserts(t *testing.T) {
	table, keys := New(1), make([]uint64, 300)
	for first := uint64(1); first < 3*chunkRows; first += 50 {
		// Each batch has old keys and new ones, each three times over.
		for i := range keys {
			keys[i] = first + uint64(i/6+i%2*50)
		}
		table.Visit(keys, 1, func(i int, row []float32) {
			if row == nil {
				row = table.Words(table.Insert(keys[i]))
			}
			row[HeadWords]++
		})
	}
	for key := uint64(51); key < 3*chunkRows; key++ {
		if _, floats := table.Row(table.Find(key)); floats[0] != 6 {
			t.Fatalf("key %d was counted %v times, want 6", key, floats[0])
		}
	}
}

func agree(t *rapid.T, table *Table, model map[uint64]bool) {
	keys, present := slices.Collect(maps.Keys(model)), 0
	rows := visited(table, keys)
	for i, key := range keys {
		if rows[i] != table.Find(key) || (rows[i] != Absent) != model[key] {
			t.Fatalf("key %d: Visit gives %d, Find %d, and the model %v", key, rows[i], table.Find(key), model[key])
		}
		if model[key] {
			present++
			if head, floats := table.Row(rows[i]); head.Key() != key || head.Steps != uint32(key) ||
				len(floats) > 0 && floats[len(floats)-1] != float32(key%1000) {
				t.Fatalf("key %d has %v %v", key, head, floats)
			}
		}
	}
	if table.Len() != present {
		t.Fatalf("%d rows, want %d", table.Len(), present)
	}
}

func TestKeysWithOneTagStayApart(t *testing.T) {
	byTag, keys := map[uint32]uint64{}, []uint64(nil)
	for key := uint64(1); keys == nil; key++ {
		if other := byTag[uint32(compute.HashKey(key))]; other != 0 {
			keys = []uint64{other, key}
		}
		byTag[uint32(compute.HashKey(key))] = key
	}
	table := New(1)
	for i, want := range [][]uint32{{0, Absent}, {0, 1}} {
		table.Insert(keys[i])
		if rows := visited(table, keys); !slices.Equal(rows, want) {
			t.Errorf("rows %v, want %v", rows, want)
		}
	}
}

func TestEqualTablesTakeMemoryAtDifferentSizes(t *testing.T) {
	const tables, rows, pushed = 64, 15_000, 20
	takenBy, slots := map[int]int{}, 0
	for number := range uint64(tables) {
		table := New(0)
		for row := range rows {
			index, room := len(table.buckets), capacity(table)
			table.Insert(number<<32 | uint64(row))
			if (len(table.buckets) != index || capacity(table) != room) && row > largeBuckets*bucketSlots {
				takenBy[row/pushed]++
			}
		}
		slots += len(table.buckets) * bucketSlots
	}
	if most := slices.Max(slices.Collect(maps.Values(takenBy))); most > tables/6 {
		t.Errorf("one push makes %d of %d tables take memory", most, tables)
	}
	if perRow := 8 * float64(slots) / tables / rows; perRow > 14 {
		t.Errorf("the indexes take %.1f bytes a row", perRow)
	}
}

func TestAGrowingIndexLosesNoRow(t *testing.T) {
	for _, dropped := range []bool{false, true} {
		table, key := New(0), uint64(1)
		for ; table.moved < 10*movedAtOnce; key++ {
			table.Insert(key)
		}
		if dropped {
			table.Retain(func(h *Head) bool { return h.Key() != 1 })
		}
		for size := len(table.buckets); len(table.buckets) < 4*size; key++ {
			table.Insert(key)
		}
		for key--; key > 1; key-- {
			if table.Find(key) == Absent {
				t.Fatalf("key %d of %d is lost", key, table.Len())
			}
		}
	}
}

func capacity(table *Table) (words int) {
	for _, chunk := range table.chunks {
		words += cap(chunk)
	}
	return words
}

func TestLoadStopsAtAReadError(t *testing.T) {
	if err := New(1).Load(1<<60, func([]float32) error { return io.EOF }); err == nil {
		t.Error("no error")
	}
}

// BenchmarkVisit reads random rows of a million that are spread over partitions, as a pull does.
func BenchmarkVisit(b *testing.B) {
	const partitions, rows, width, batch = 64, 15_625, 16, 128
	var tables [partitions]*Table
	for p := range tables {
		tables[p] = New(2 * width)
		for key := range uint64(rows) {
			tables[p].Insert(key)
		}
	}
	var keys [batch]uint64
	var out [batch * width]float32
	random := uint64(1)
	for n := 0; b.Loop(); n++ {
		for i := range keys {
			random = random*6364136223846793005 + 1442695040888963407
			keys[i] = random >> 32 * rows >> 32
		}
		tables[n%partitions].Visit(keys[:], width, func(i int, row []float32) { copy(out[i*width:][:width], row[HeadWords:]) })
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/key")
}
