package assess

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
)

var binary = []feature.Head{{Task: feature.Binary, Classes: []string{"0", "1"}}}

// contest draws groups of rows for two models, and returns their differences. With more than one row to a group, the second model has
// an error that the group's rows share.
func contest(seed uint64, groups, size int, paired *Paired) map[string]float64 {
	random := rand.New(rand.NewPCG(seed, 7))
	var this, other metric.Tallies
	for group := range groups {
		shared := random.NormFloat64()
		for range size {
			logit := 1.5 * random.NormFloat64()
			label := math.Floor(1/(1+math.Exp(-logit)) + random.Float64())
			row := &feature.Rows{Offsets: []uint32{0, 0}, Labels: []float32{float32(label)}}
			if size > 1 {
				row.Groups = []uint64{uint64(group + 1)}
			}
			these := []float32{float32(logit + 0.7*random.NormFloat64())}
			others := []float32{float32(logit + math.Exp(0.5*shared)*random.NormFloat64() + shared)}
			this.Add(binary, row, these, 0)
			other.Add(binary, row, others, 0)
			if paired != nil {
				paired.Add(row, 0, these, others)
			}
		}
	}
	differences := this.Metrics(binary)
	for name, value := range other.Metrics(binary) {
		differences[name] -= value
	}
	return differences
}

func TestIntervalsCoverTheTrueDifferenceNineteenTimesInTwenty(t *testing.T) {
	const trials = 300
	for name, c := range map[string]struct {
		groups, size, sampled int
		grouped               bool
		low, high             float64
	}{
		"rows":           {100, 1, 100, false, 0.91, 0.99},
		"groups":         {40, 25, 1000, true, 0.91, 0.99},
		"a sample":       {1000, 1, 100, false, 0.91, 0.99},
		"groups as rows": {4, 25, 100, false, 0, 0.8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			truth := contest(0, 400_000/c.size, c.size, nil)
			covered := map[string]float64{}
			for trial := range trials {
				paired := NewPaired(binary, c.grouped)
				paired.sample.mostItems = c.sampled
				differences := contest(uint64(trial+1), c.groups, c.size, paired)
				for name, margin := range testkit.Must(paired.Spread(t.Context())).Margins {
					if math.Abs(differences[name]-truth[name]) <= margin {
						covered[name] += 1.0 / trials
					}
				}
			}
			t.Log(covered)
			if c.low == 0 {
				truth = map[string]float64{"calibration": 0}
			}
			for name := range truth {
				if covered[name] < c.low || covered[name] > c.high {
					t.Errorf("the interval of %s covers the truth in %.3f of the trials", name, covered[name])
				}
			}
		})
	}
}

func TestStudentsQuantileIsThatOfTheTables(t *testing.T) {
	for freedom, want := range map[float64]float64{4: 2.7764, 9: 2.2622, 19: 2.0930, 499: 1.9647} {
		if got := studentQuantile(freedom); math.Abs(got-want) > 0.001 {
			t.Errorf("at %g degrees of freedom: got %g, want %g", freedom, got, want)
		}
	}
}

// The model is y = 2a with no error, and ignores b. Shuffling a standard normal a leaves the squared error 2·2², whatever the order.
func TestImportanceCoversItsTrueValueOnSortedRows(t *testing.T) {
	const trials, rows = 300, 200
	enc := &feature.Encoding{
		Task:    feature.Regression,
		Columns: []feature.Column{{Name: "a"}, {Name: "b"}, {Name: "y", Role: feature.RoleLabel}},
		Fields:  []feature.Field{{Kind: feature.Numeric, Column: 1}, {Kind: feature.Numeric, Column: 0}},
	}
	score := func(batch *feature.Rows) (scores []float32, _ error) {
		for i := range batch.Len() {
			// A number is both a dense feature and a key's value here, so the two must move together.
			scores = append(scores, batch.Dense[2*i+1]+batch.Values[2*i+1])
		}
		return scores, nil
	}
	covered := 0.0
	for trial := range trials {
		random := rand.New(rand.NewPCG(uint64(trial), 8))
		values := make([]float32, rows)
		for i := range values {
			values[i] = float32(random.NormFloat64())
		}
		slices.Sort(values)
		p := NewPermuter(enc)
		for _, a := range values {
			both := []float32{random.Float32(), a}
			p.Add(&feature.Rows{
				Offsets: []uint32{0, 2}, Keys: []uint64{1, 2}, Fields: []uint16{0, 1}, Values: both, Dense: both, Labels: []float32{2 * a},
			}, 0)
		}
		columns := testkit.Must(p.Shuffle(t.Context(), "rmse", score)).Columns
		if a := columns[0]; math.Abs(a.Changes["rmse"]-math.Sqrt(8)) <= a.Margins["rmse"] {
			covered += 1.0 / trials
		}
		if b := columns[1]; b.Name != "b" || b.Changes["rmse"] != 0 || b.Margins["rmse"] != 0 {
			t.Fatalf("the unused column has %+v", b)
		}
	}
	t.Log(covered)
	if covered < 0.91 || covered > 0.99 {
		t.Errorf("the interval covers the truth in %.3f of the trials", covered)
	}
}
