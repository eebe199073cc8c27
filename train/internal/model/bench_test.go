package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/train/internal/feature"
)

// BenchmarkStep times the arithmetic of a batch like a click log's. Its first field may be a list.
func BenchmarkStep(b *testing.B) {
	for _, c := range []struct {
		name               string
		kind               string
		fields, dim, items int
	}{
		{"linear", "linear", 39, 0, 1}, {"deepfm", "deepfm", 39, 8, 1}, {"fm", "fm", 80, 8, 1},
		{"mf", "mf", 2, 64, 1}, {"history", "deepfm", 6, 32, 40},
	} {
		s := clickSample(b, c.kind, c.fields, c.dim, c.items)
		shared := make([]bool, c.fields)
		for field := range c.fields / 2 {
			shared[field] = true
		}
		b.Run(c.name+"/gradient", func(b *testing.B) {
			for b.Loop() {
				s.Gradient(Objective{WeightScale: 1})
			}
		})
		b.Run(c.name+"/scores", func(b *testing.B) {
			for b.Loop() {
				s.Scores()
			}
		})
		b.Run(c.name+"/shared", func(b *testing.B) {
			for b.Loop() {
				s.SharedScores(shared)
			}
		})
	}
}

// clickSample returns 1024 examples, with so many items in their first field and one key in each other.
func clickSample(t testing.TB, kind string, fields, dim, items int) sample {
	const examples, numbers = 1024, 13
	enc := &feature.Encoding{Task: feature.Binary, Vectors: []feature.Vector{{Width: numbers}}, Columns: make([]feature.Column, 1)}
	for field := range fields {
		enc.Fields = append(enc.Fields, feature.Field{Name: fmt.Sprint(field), Kind: feature.Categorical})
	}
	if items > 1 {
		enc.Fields[0].Kind = feature.List
	}
	spec := Spec{Type: kind, Dim: dim, BucketScale: 1, ValueScale: 1, OrderedLists: items > 1, Evidence: Evidence{Rows: 1e6}}
	if kind != "linear" {
		spec.PairFields, spec.WeightedPairs = AllFields(fields), fields > 2 && fields <= 64
	}
	if kind == "deepfm" {
		spec.Hidden = []int{64, 32}
	}
	m, err := New(spec, enc)
	if err != nil {
		t.Fatal(err)
	}
	random, keys := rand.New(rand.NewPCG(1, 2)), (fields+items)*examples/4
	s := sample{Model: m, rows: &feature.Rows{Offsets: []uint32{0}}}
	for range examples {
		for entry := range fields + items - 1 {
			s.index = append(s.index, int32(math.Pow(float64(keys), random.Float64())))
			s.rows.Fields, s.rows.Values = append(s.rows.Fields, uint16(max(entry+1-items, 0))), append(s.rows.Values, 1)
		}
		for range numbers {
			s.rows.Dense = append(s.rows.Dense, random.Float32())
		}
		s.rows.Offsets = append(s.rows.Offsets, uint32(len(s.index)))
		s.rows.Labels = append(s.rows.Labels, float32(random.IntN(2)))
	}
	m.Load(s.rows, s.index, keys)
	for _, p := range m.Parameters {
		for i := range p.Value {
			p.Value[i] = (random.Float32() - 0.5) / 8
		}
	}
	return s
}
