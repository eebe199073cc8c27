//go:build !amd64

package slab

func probe(x index, keys []uint64, numbers []uint32) { probeGo(x, keys, numbers) }

func locateAll(t *Table, numbers []uint32, rows []*float32, bytes int) {
	locateAllGo(t, numbers, rows, bytes)
}
