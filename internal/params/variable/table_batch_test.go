package variable

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

// With more partitions a key has other neighbours, which must not change its row.
func TestARowDoesNotDependOnItsBatch(t *testing.T) {
	const width, distinctKeys, steps = 3, 8000, 40
	for _, kind := range []pb.Optimizer_Kind{pb.Optimizer_ADAGRAD, pb.Optimizer_ROWWISE_ADAGRAD, pb.Optimizer_ADAM} {
		t.Run(kind.String(), func(t *testing.T) {
			v := tableOf(width)
			v.Optimizer = &pb.Optimizer{Kind: kind, Rate: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 0.01}
			v.Init, v.MinCount = &pb.Init{Kind: pb.Init_NORMAL, Scale: 1}, 2
			batched, alone, random := hold(t, v), hold(t, v), rand.New(rand.NewPCG(1, 1))
			all := make([]uint64, distinctKeys)
			for i := range all {
				all[i] = uint64(i)
			}
			for range steps {
				random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
				keys := all[:1+random.IntN(4*slab.Batch)]
				var pushed []float32
				pulled := batched.pull(keys...)
				for i, key := range keys {
					if got, want := pulled[i*width:][:width], alone.pull(key); !slices.Equal(got, want) {
						t.Fatalf("key %d has %v, and alone %v", key, got, want)
					}
					// The last float counts the key's occurrences.
					row := []float32{random.Float32(), random.Float32(), random.Float32(), float32(1 + random.IntN(2))}
					alone.push([]uint64{key}, row...)
					pushed = append(pushed, row...)
				}
				batched.push(keys, pushed...)
			}
			if batched.rows() != alone.rows() || batched.rows() < distinctKeys*3/4 {
				t.Errorf("%d rows, and alone %d", batched.rows(), alone.rows())
			}
		})
	}
}
