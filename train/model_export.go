package train

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"sync"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/train/nn"
)

// defaultShardAbove is the size of the largest model that stays one file, unless model.shard_above is set.
const defaultShardAbove = 256 << 20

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
	// testNotes explain the metrics that test has returned.
	testNotes []string
	// checkpoint is waited for by whatever must come after the checkpoint of the trained weights.
	checkpoint sync.WaitGroup
}

// beginCheckpoint begins the checkpoint after which a failure or a second run trains nothing again. It mostly waits for the disk, so a
// model of one file is drafted meanwhile. Whatever else could strain the cluster waits for it, and so does putting the model in place.
func (f *fitted) beginCheckpoint(ctx context.Context) {
	f.checkpoint.Go(func() {
		if err := f.c.Checkpoint(ctx); err != nil {
			f.c.Logger().Warn("the trained weights could not be checkpointed", zap.Error(err))
		}
	})
}

// test returns the metrics on the test data, or nil if there is none. It may be called once.
func (f *fitted) test(ctx context.Context) (Metrics, error) {
	if f.data.Test.Found == nil {
		return nil, nil
	}
	f.checkpoint.Wait()
	if f.data.retrieves() {
		return f.rankTest(ctx)
	}
	tally, err := f.score(ctx, "train/test", 0, f.data.test, f.final)
	if err != nil {
		return nil, err
	}
	metrics := tally.Metrics(f.data.Encoding.Heads())
	f.testNotes = tally.Notes(f.data.Encoding.Heads())
	f.recordMetrics(ctx, "test", f.bestEpoch, metrics)
	return metrics, nil
}

// export writes the model to a subfolder of out, and replaces any that is there.
func (f *fitted) export(ctx context.Context, out, subfolder string, permit saved.Permit) error {
	sources, size, err := f.sources(ctx)
	if err != nil {
		return err
	}
	dir, description := storage.Join(out, subfolder), saved.Description{Network: f.spec, Encoding: f.data.Encoding}
	description.NegativesKept = f.data.Negatives.Kept
	if description.Values, err = f.data.valuesFiles(f.Config.Model, f.spec); err != nil {
		return err
	}
	// The servers share only the job's own folder, and a program may have asked for the model elsewhere.
	shared := storage.Join(absolutePath(out), subfolder) == storage.Join(job.Folder(ctx), subfolder)
	if shared && size > cmp.Or(f.Config.Model.ShardAbove, defaultShardAbove) {
		f.checkpoint.Wait()
		err = saved.WriteShards(ctx, dir, description, func() ([]saved.Shard, error) { return f.writeShards(ctx, dir, subfolder) }, permit)
	} else {
		err = saved.Write(ctx, dir, description, sources, f.afterCheckpoint(permit))
	}
	if is[*fs.PathError](err) || is[*os.LinkError](err) {
		return unwritable(dir, err)
	}
	return err
}

func (f *fitted) afterCheckpoint(permit saved.Permit) saved.Permit {
	return func(ctx context.Context, id string) error {
		f.checkpoint.Wait()
		// A job that was stopped meanwhile has no checkpoint of this model.
		if err := ctx.Err(); err != nil || permit == nil {
			return err
		}
		return permit(ctx, id)
	}
}

// sources returns what streams the weights from the servers, and how many bytes they take.
func (f *fitted) sources(ctx context.Context) (sources []saved.Source, size int64, err error) {
	const keyBytes, floatBytes = 8, 4
	sources = make([]saved.Source, len(f.final))
	for i, v := range f.final {
		p := f.parameters[i]
		sources[i] = saved.Source{Parameter: p, Read: func(page func([]uint64, []float32) error) error {
			return v.scan(ctx, func(keys []uint64, values []float32) error {
				if !kernel.AllFinite(values) {
					return notFinite(p)
				}
				return page(keys, values)
			})
		}}
		if v.Table == nil {
			size += floatBytes * int64(p.Size())
			continue
		}
		rows, err := v.Table.Rows(ctx)
		if err != nil {
			return nil, 0, err
		}
		sources[i].Rows = int(rows)
		size += rows * (keyBytes + floatBytes*int64(p.Size()))
	}
	return sources, size, nil
}

// writeShards has the servers write the tables to dir, which they know as that subfolder. It writes the dense variables itself.
func (f *fitted) writeShards(ctx context.Context, dir, subfolder string) (shards []saved.Shard, err error) {
	for i, v := range f.final {
		p := f.parameters[i]
		if v.Table == nil {
			shard, err := writeDense(ctx, dir, p, *v.Dense)
			if err != nil {
				return nil, err
			}
			shards = append(shards, shard)
			continue
		}
		written, err := writeTable(ctx, dir, subfolder, p, *v.Table)
		if err != nil {
			return nil, err
		}
		shards = append(shards, written...)
	}
	return shards, nil
}

func writeTable(ctx context.Context, dir, subfolder string, p *nn.Parameter, table ps.Table) (shards []saved.Shard, err error) {
	written, err := table.WriteShards(ctx, subfolder)
	switch {
	case fault.HasReason(err, fault.Diverged):
		return nil, notFinite(p)
	case err != nil:
		return nil, err
	case len(written) == 0:
		shard, err := saved.WriteEmptyTable(ctx, dir, p)
		return []saved.Shard{shard}, err
	}
	for _, w := range written {
		shards = append(shards, saved.Shard{Parameter: p.Name, File: w.File, Rows: w.Rows, Bytes: w.Bytes, SHA256: w.SHA256})
	}
	return shards, nil
}

func writeDense(ctx context.Context, dir string, p *nn.Parameter, dense ps.Dense) (saved.Shard, error) {
	values, err := dense.Pull(ctx)
	if err != nil {
		return saved.Shard{}, err
	}
	if !kernel.AllFinite(values) {
		return saved.Shard{}, notFinite(p)
	}
	return saved.WriteDense(ctx, dir, p, values)
}

func notFinite(p *nn.Parameter) error { return diverged("%s has a weight that is not finite", p.Name) }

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
