package client

import (
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/internal/compute"
)

func TestKeysAreDistinctAndGroupedByPartition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var keys Keys
	for range 200 {
		ids, distinct := make([]uint64, random.IntN(1<<random.IntN(13))), map[uint64]bool{}
		for i := range ids {
			ids[i] = random.Uint64() >> random.IntN(65)
			distinct[ids[i]] = true
		}
		keys.Reset(ids)
		if len(keys.IDs()) != len(distinct) {
			t.Fatalf("%d ids for %d distinct ones", len(keys.IDs()), len(distinct))
		}
		for i, place := range keys.Index() {
			if keys.IDs()[place] != ids[i] {
				t.Fatalf("id %d is not at its place", i)
			}
		}
		partitions, covered := 1<<random.IntN(bucketBits+1), 0
		for partition := range partitions {
			lo, hi := keys.span(partition, partitions)
			for _, id := range keys.IDs()[lo:hi] {
				covered++
				if compute.Partition(compute.HashKey(id), partitions) != partition {
					t.Fatalf("id %d is in partition %d of %d", id, partition, partitions)
				}
			}
		}
		if covered != len(distinct) {
			t.Fatalf("the partitions cover %d of %d ids", covered, len(distinct))
		}
	}
}

func TestRegularIDsAreToldApart(t *testing.T) {
	var keys Keys
	for shift := range 54 {
		ids := make([]uint64, 3000)
		for i := range ids {
			ids[i] = uint64(i%1000) << shift
		}
		keys.Reset(ids)
		for i, place := range keys.Index() {
			if len(keys.IDs()) != 1000 || keys.IDs()[place] != ids[i] {
				t.Fatalf("multiples of 2^%d: id %d is not at its place among %d", shift, i, len(keys.IDs()))
			}
		}
	}
}

func BenchmarkKeys(b *testing.B) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 1_000_000)
	batches := make([][]uint64, 16)
	for i := range batches {
		for range 1024 * 26 {
			batches[i] = append(batches[i], zipf.Uint64())
		}
	}
	var keys Keys
	for i := 0; b.Loop(); i++ {
		keys.Reset(batches[i%len(batches)])
	}
}
