package slab

// These are probeGo and locateAllGo in assembly, where a prefetch costs no call and the arithmetic runs while the memory answers.

//go:noescape
func probe(x index, keys []uint64, numbers []uint32)

//go:noescape
func locateAll(t *Table, numbers []uint32, rows []*float32, bytes int)
