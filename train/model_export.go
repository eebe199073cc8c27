package train

import (
	"context"
	"io/fs"
	"os"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/saved"
)

// fitted is a trained model on the servers. It lasts as long as the group that it was fitted in.
type fitted struct {
	*fitting
	// final holds the weights after bestEpoch.
	final             variables
	epochs, bestEpoch int
	examples          int64
	// heldOut is nil without held-out rows. loss is their log loss or RMSE.
	heldOut Metrics
	loss    float64
}

// test returns the metrics on the test data, or nil if there is none. It may be called once.
func (f *fitted) test(ctx context.Context) (Metrics, error) {
	if f.data.Test.Found == nil {
		return nil, nil
	}
	tally, err := f.score(ctx, "train/test", 0, f.data.test, f.final)
	if err != nil {
		return nil, err
	}
	metrics := tally.Metrics(f.data.Encoding.Task)
	f.recordMetrics(ctx, "test", f.bestEpoch, metrics)
	return metrics, nil
}

// export streams the model from the servers into dir, and replaces any that is there.
func (f *fitted) export(ctx context.Context, dir string, permit saved.Permit) error {
	sources := make([]saved.Source, len(f.final))
	for i, v := range f.final {
		p := f.parameters[i]
		sources[i] = saved.Source{Parameter: p, Read: func(page func([]uint64, []float32) error) error {
			return v.scan(ctx, func(keys []uint64, values []float32) error {
				if !kernel.AllFinite(values) {
					return diverged("%s has a weight that is not finite", p.Name)
				}
				return page(keys, values)
			})
		}}
		if v.Table != nil {
			rows, err := v.Table.Rows(ctx)
			if err != nil {
				return err
			}
			sources[i].Rows = int(rows)
		}
	}
	err := saved.Write(ctx, dir, saved.Description{Network: f.spec, Encoding: f.data.Encoding}, sources, permit)
	if is[*fs.PathError](err) || is[*os.LinkError](err) {
		return unwritable(dir, err)
	}
	return err
}

func (v variable) scan(ctx context.Context, page func(keys []uint64, values []float32) error) error {
	if v.Table != nil {
		return v.Table.Scan(ctx, page)
	}
	values, err := v.Dense.Pull(ctx)
	if err != nil {
		return err
	}
	return page(nil, values)
}
