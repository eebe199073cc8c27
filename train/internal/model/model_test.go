package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

const testKeys = 9

// sample is a weighted batch in which a field has no key, one or several, and keys repeat.
type sample struct {
	*Model
	rows  *feature.Rows
	index []int32
}

func newSample(t testing.TB, kind string, task feature.Task, fields int) sample {
	enc := &feature.Encoding{
		Task: task, Classes: []string{"a", "b", "c"}, TargetMean: 1, TargetDeviation: 2,
		Fields: make([]feature.Field, fields), Vectors: []feature.Vector{{Width: 2}}, Columns: make([]feature.Column, 1),
	}
	for i := range enc.Fields {
		enc.Fields[i].Kind = []feature.Kind{feature.Categorical, feature.List, feature.Map}[i]
		enc.Fields[i].Space = []string{"", "first", ""}[i]
	}
	spec := Spec{Type: kind, Dim: 4, Hidden: []int{5, 3}, BucketScale: 1, ValueScale: 1.5, OrderedLists: true}
	switch kind {
	case "fm", "deepfm":
		spec.PairFields, spec.WeightedPairs = AllFields(fields), kind == "deepfm" && fields > 0
	case "mf":
		spec.PairFields = AllFields(min(fields, 2))
	}
	m, err := New(spec, enc)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(5, 6))
	s := sample{Model: m, rows: &feature.Rows{Offsets: []uint32{0}}}
	for range 7 {
		for field := range fields {
			for range random.IntN(3) {
				s.index = append(s.index, random.Int32N(testKeys))
				s.rows.Fields, s.rows.Values = append(s.rows.Fields, uint16(field)), append(s.rows.Values, random.Float32())
			}
		}
		s.rows.Offsets = append(s.rows.Offsets, uint32(len(s.index)))
		s.rows.Dense = append(s.rows.Dense, random.Float32()-0.5, random.Float32())
		s.rows.Labels = append(s.rows.Labels, float32(random.IntN(max(enc.Outputs(), 2))))
		s.rows.Weights = append(s.rows.Weights, 2*random.Float32())
	}
	m.Load(s.rows, s.index, testKeys)
	for _, p := range m.Parameters {
		for i := range p.Value {
			// Away from 0, where L1 has its kink.
			p.Value[i] = (0.1 + 0.6*random.Float32()) * float32(2*random.IntN(2)-1)
		}
	}
	return s
}

// objective is the loss with its penalties, worked out from their definition.
func (s sample) objective(o Objective) float64 {
	total, _ := s.Gradient(o)
	for i, weight := range s.rows.Weights {
		charge := func(values []float32) {
			for _, v := range values {
				total += float64(weight*o.WeightScale) * (float64(o.L1)*math.Abs(float64(v)) + float64(*o.L2)*float64(v)*float64(v)/2)
			}
		}
		for _, p := range s.Parameters {
			if p.Table {
				for _, key := range s.index[s.rows.Offsets[i]:s.rows.Offsets[i+1]] {
					charge(p.Value[int(key)*p.Size():][:p.Size()])
				}
			} else if !p.Bias {
				charge(p.Value)
			}
		}
	}
	return total
}

func eachModel(t *testing.T, test func(*testing.T, sample)) {
	for _, kind := range []string{"linear", "fm", "mf", "mlp", "deepfm"} {
		for _, task := range []feature.Task{feature.Binary, feature.Multiclass, feature.Regression} {
			for _, fields := range []int{0, 3} {
				t.Run(fmt.Sprintf("%s/%s/%d fields", kind, task, fields), func(t *testing.T) { test(t, newSample(t, kind, task, fields)) })
			}
		}
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	o := Objective{L1: 0.02, L2: new(float32(0.05)), WeightScale: 0.7}
	eachModel(t, func(t *testing.T, s sample) {
		s.objective(o)
		if err := nn.CheckLoss(s.Parameters, func() float64 { return s.objective(o) }); err != nil {
			t.Error(err)
		}
	})
}

func TestAStepAllocatesNothing(t *testing.T) {
	if compute.RaceEnabled() {
		t.Skip("the race detector makes the kernels' pools drop buffers at random")
	}
	o := Objective{L1: 0.02, WeightScale: 1}
	eachModel(t, func(t *testing.T, s sample) {
		if allocations := testing.AllocsPerRun(20, func() {
			s.Load(s.rows, s.index, testKeys)
			s.Gradient(o)
			s.Scores()
		}); allocations != 0 {
			t.Errorf("a step allocates %v times", allocations)
		}
	})
}

type listed struct {
	nn.Network
	parameters []*nn.Parameter
}

func (l listed) Parameters() []*nn.Parameter { return l.parameters }

func init() {
	Register(Definition{Name: "listed", Build: func(_ Spec, _ *feature.Encoding, s nn.Shape) (nn.Network, error) {
		return listed{parameters: [][]*nn.Parameter{
			nil,
			{nn.NewTable("a", 1, 0), nn.NewTable("a", 1, 0)},
			{nn.NewTable("a", 0, 0)},
			{{Name: "a", Shape: []int{1}}},
		}[s.Dim-1]}, nil
	}})
}

func TestBadNetworksAreNamed(t *testing.T) {
	enc := &feature.Encoding{Task: feature.Binary, Fields: make([]feature.Field, 1)}
	for want, spec := range map[string]Spec{
		"no parameters":  {Type: "listed", Dim: 1},
		"used twice":     {Type: "listed", Dim: 2},
		"shape [0]":      {Type: "listed", Dim: 3},
		"rate above 0":   {Type: "listed", Dim: 4},
		"not registered": {Type: "other", Dim: 1},
		"paired fields":  {Type: "fm", Dim: 1, PairFields: []int{1}},
		"hidden layers":  {Type: "mlp", Dim: 1, Hidden: []int{-1}},
	} {
		spec.BucketScale, spec.ValueScale = 1, 1
		if _, err := New(spec, enc); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
