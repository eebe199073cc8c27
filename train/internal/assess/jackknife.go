package assess

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
)

// FewestUnits is the number of rows or groups below which there is no interval.
const FewestUnits = 5

// scored is a row that a model has scored.
type scored struct {
	labels, scores []float32
	weight         float32
	block          int32
	group          uint64
}

// scoring is what one model made of some rows. The rows are dealt into blocks, which are independent of each other.
type scoring struct {
	heads   []feature.Head
	grouped bool
	blocks  int
	rows    []scored
}

// sort makes the many tallies that follow cheaper, as each must rank its scores.
func (s scoring) sort() {
	slices.SortFunc(s.rows, func(a, b scored) int { return cmp.Compare(a.scores[0], b.scores[0]) })
}

// noBlock leaves no block out.
const noBlock = -1

// without returns the metrics of all rows but those of one block.
func (s scoring) without(block int) map[string]float64 {
	var tallies metric.Tallies
	one := feature.Rows{Offsets: []uint32{0, 0}, Weights: []float32{0}}
	if s.grouped {
		one.Groups = []uint64{0}
	}
	for _, row := range s.rows {
		if int(row.block) == block {
			continue
		}
		one.Labels, one.Weights[0] = row.labels, row.weight
		if s.grouped {
			one.Groups[0] = row.group
		}
		tallies.Add(s.heads, &one, row.scores, 0)
	}
	return tallies.Metrics(s.heads)
}

// replicates returns the metrics with each block left out in turn.
func (s scoring) replicates() []map[string]float64 {
	all := make([]map[string]float64, s.blocks)
	for block := range all {
		all[block] = s.without(block)
	}
	return all
}

// margins returns half the width of the 95% interval of each metric's difference between two scorings of the same rows, by the
// delete-a-block jackknife. A metric that is undefined without some block has none.
func margins(these, others []map[string]float64) map[string]float64 {
	all := map[string]float64{}
	if len(these) < FewestUnits {
		return all
	}
	for name := range these[0] {
		var differences []float64
		for block := range these {
			this, defined := these[block][name]
			other, alsoDefined := others[block][name]
			if defined && alsoDefined {
				differences = append(differences, this-other)
			}
		}
		if len(differences) == len(these) {
			// Leaving one block out moves a figure by that block's own effect divided by the number of the others.
			all[name] = MeanMargin(differences) * float64(len(these)-1)
		}
	}
	return all
}

// MeanMargin returns half the width of the 95% interval of the mean of independent values, of which there are at least [FewestUnits].
func MeanMargin(values []float64) float64 {
	count := float64(len(values))
	var mean, squares float64
	for _, x := range values {
		mean += x / count
	}
	for _, x := range values {
		squares += (x - mean) * (x - mean)
	}
	return studentQuantile(count-1) * math.Sqrt(squares/(count-1)/count)
}

// studentQuantile returns the 97.5th percentile of Student's t by its Cornish-Fisher expansion, which is within 0.001 from four degrees
// of freedom on.
func studentQuantile(freedom float64) float64 {
	const z = 1.959963984540054
	const zz = z * z
	const (
		first  = z * (zz + 1) / 4
		second = z * ((5*zz+16)*zz + 3) / 96
		third  = z * (((3*zz+19)*zz+17)*zz - 15) / 384
		fourth = z * ((((79*zz+776)*zz+1482)*zz-1920)*zz - 945) / 92160
	)
	return z + (first+(second+(third+fourth/freedom)/freedom)/freedom)/freedom
}

// inParallel calls do with each number below count, until one call fails or ctx ends. Each call may hold a copy of a sample, so only a
// few run at once.
func inParallel(ctx context.Context, count int, do func(i int) error) error {
	const most = 8
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), most))
	for i := range count {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(i)
		})
	}
	return group.Wait()
}
