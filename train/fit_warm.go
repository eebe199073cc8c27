package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/worker"
)

// origin is the earlier model that a warm start (train.init_from) continues from.
type origin struct {
	originKey
	// Spec describes the new job's network, which may have other columns than the earlier one.
	Spec model.Spec
	// Encoding is the earlier model's own. It is nil in a folder of v0.1.
	Encoding *feature.Encoding
	// Rows has the number of rows in each of the earlier model's parameters, which is 0 unless that is a table.
	Rows []int
	// Shards has the number of shards of each of the earlier model's parameters. It is nil if that model is one file.
	Shards []int `cbor:",omitempty"`
	// Values lists the earlier model's files of values.
	Values []saved.ValuesFile `cbor:",omitempty"`
	// Sources has an entry for each of the new job's parameters, or is nil if they are the earlier model's.
	Sources []model.Source
	// NegativesKept is the earlier job's data.negatives_kept, or 0 if its data had all the negatives.
	NegativesKept float64 `cbor:",omitempty"`
	// Gains says that the new job has columns that the earlier model lacks.
	Gains bool `cbor:",omitempty"`
	// Checkpoint names the earlier job's last checkpoint, if Dir has one.
	Checkpoint string `cbor:",omitempty"`
	// SetsState is false in a job that v0.1 began, which starts all of Adagrad's sums large, even those of new keys.
	SetsState bool `cbor:",omitempty"`
	// Series is set if the model is a published version. It is the same for all the versions of one job and one description.
	Series string `cbor:",omitempty"`
}

// startsSumsLarge is false of a nil origin.
func (o *origin) startsSumsLarge() bool { return o != nil && !o.SetsState }

type originKey struct {
	Dir string
	// Checksum covers the weights, so that one job never mixes two models.
	Checksum uint32
	// Version is set if the model is one that a job has published. That job may go on to publish others.
	Version int64 `cbor:",omitempty"`
}

// openOrigin leaves the weights in their file, as every worker of a host opens the model.
// The version 0 stands for a finished job's model, or else for the latest.
func openOrigin(ctx context.Context, dir string, version int64) (m *saved.Model, checksum uint32, err error) {
	if version == 0 {
		m, err = saved.OpenInPlace(ctx, dir)
	} else {
		m, err = saved.OpenNumbered(ctx, dir, version)
	}
	if err != nil {
		return nil, 0, badOrigin(err)
	}
	if checksum, err = m.Checksum(); err != nil {
		defer m.Close()
		return nil, 0, badOrigin(err)
	}
	return m, checksum, nil
}

func badOrigin(err error) error { return badModel(fmt.Errorf("train.init_from: %w", err)) }

func readOrigin(ctx context.Context, dir string) (*origin, error) {
	m, checksum, err := openOrigin(ctx, dir, 0)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	if err := m.FindShards(ctx); err != nil {
		return nil, badOrigin(err)
	}
	for _, file := range m.Values {
		if err := file.ReadBeside(ctx, dir); err != nil {
			return nil, badOrigin(err)
		}
	}
	// A user may be allowed to read a model, and not to list its folder.
	checkpoint, err := ps.NewestCheckpoint(ctx, dir)
	if err != nil && mayPass(err) {
		return nil, badOrigin(err)
	}
	key, series := originKey{Dir: absolutePath(dir), Checksum: checksum}, ""
	if v := m.Published; v != nil {
		key.Version, series = v.Number, v.Job+"/"+v.Attached[0].Name
	}
	return &origin{
		originKey: key, Spec: m.Network, Encoding: m.Encoding, Rows: m.Rows(), Shards: m.ShardCounts(),
		Values: m.Values, NegativesKept: m.NegativesKept,
		Checkpoint: checkpoint, SetsState: true, Series: series,
	}, nil
}

// encodingFor returns the earlier model's encoding as a job's options change it, or refuses those that it cannot follow.
func (o *origin) encodingFor(ctx context.Context, scan *scanner, data Data) (*feature.Encoding, error) {
	name := "the model in " + o.Dir
	if err := checkTarget(name, o.Encoding, data.DataOptions); err != nil {
		return nil, err
	}
	enc, err := scan.Adapt(ctx, data.Train, dataset.Options(data.DataOptions), o.Encoding)
	if err == nil && !hasRole(enc, data.Weight, feature.RoleWeight) {
		return nil, setting.Invalid("data.ignore: column %q is also named by data.weight", data.Weight)
	}
	return enc, err
}

// fitTo works out where the earlier weights go, for an encoding that may have gained or retired columns.
func (o *origin) fitTo(enc *feature.Encoding) (err error) {
	if enc.SameFeatures(o.Encoding) {
		return nil
	}
	o.Gains = enc.AddsTo(o.Encoding)
	if o.Spec, o.Sources, err = o.Spec.Transfer(o.Encoding, enc); err != nil {
		return setting.Invalid("data.ignore: the model in %s cannot change its columns (%s): %v. "+
			"Ignore the new columns and no others, or train a new model", o.Dir, strings.Join(enc.Changes(o.Encoding), "; "), err)
	}
	return nil
}

// foundAt checks a resumed job's origin, which may be nil, against the dir that it now names. It accepts a model that was moved there.
func (o *origin) foundAt(ctx context.Context, dir string) (*origin, error) {
	was, now := "", absolutePath(dir)
	if o != nil {
		was = o.Dir
	}
	if was == now {
		return o, nil
	}
	if was == "" || now == "" {
		return nil, incompatible("its train.init_from was %q, not %q", was, now)
	}
	found, err := readOrigin(ctx, dir)
	if err != nil {
		return nil, err
	}
	if found.Checksum != o.Checksum && !o.sameSeries(found) {
		return nil, incompatible("its train.init_from was %q, and %q holds another model", was, now)
	}
	moved := *o
	moved.Dir = now
	return &moved, nil
}

var origins = worker.NewResource(func(ctx context.Context, key originKey) (*saved.Model, error) {
	m, checksum, err := openOrigin(ctx, key.Dir, key.Version)
	if err != nil {
		return nil, err
	}
	if checksum != key.Checksum {
		defer m.Close()
		return nil, incompatible("the model in %s has changed since that job began", key.Dir)
	}
	return m, nil
})

// warmArgs asks for one of a parameter's shards. Of a model in one file it asks for a dense variable, or a table's rows from First to End.
type warmArgs struct {
	From originKey
	transfer
	Shard      int
	First, End int
}

var warmPiece = closure.Register("train/warm", func(ctx context.Context, a warmArgs) (struct{}, error) {
	m, err := origins.Get(ctx, a.From)
	if err != nil {
		return struct{}{}, err
	}
	var w saved.Weights
	if m.Sharded() {
		w, err = m.ReadShard(ctx, a.Source.Parameter, a.Shard)
	} else {
		w, err = m.Read(a.Source.Parameter, a.First, a.End)
	}
	if err != nil {
		return struct{}{}, badOrigin(err)
	}
	return struct{}{}, a.setWeights(ctx, w)
})

// setWeights gives the variable some of the earlier model's weights.
func (t transfer) setWeights(ctx context.Context, w saved.Weights) error {
	if t.To.Table == nil {
		if err := t.To.Dense.Set(ctx, t.Source.Take(w.Values, 0)); err != nil {
			return err
		}
		return t.assumeState(ctx, nil, len(w.Values))
	}
	width, step := cmp.Or(t.Source.From, t.To.Table.Width()), rowsAtOnce(*t.To.Table)
	for first := 0; first < len(w.Keys); first += step {
		end := min(first+step, len(w.Keys))
		keys, rows := w.Keys[first:end], w.Values[first*width:end*width]
		if err := t.To.Table.Set(ctx, keys, t.Source.Take(rows, 0)); err != nil {
			return err
		}
		if err := t.assumeState(ctx, keys, len(rows)); err != nil {
			return err
		}
	}
	return nil
}

// rowsAtOnce is how many rows a warm start sets in one push.
func rowsAtOnce(table ps.Table) int {
	const pushFloats = 1 << 20
	return max(pushFloats/(table.Width()+2), 1)
}

// loadOrigin has the workers copy the earlier model to the servers, with its optimizer's state if that can be had.
func (f *fitting) loadOrigin(ctx context.Context) error {
	// The trials of a sweep share the origin, and a version's may have to change.
	o := new(*f.data.Origin)
	if err := f.recallVersion(o); err != nil {
		return err
	}
	if o.Version == 0 {
		f.note("going on from the model in %s", o.Dir)
	} else {
		f.note("going on from version %d in %s", o.Version, o.Dir)
	}
	if o.Sources != nil {
		for _, line := range f.data.Encoding.Changes(o.Encoding) {
			f.note("%s", line)
		}
	}
	transfers := f.transfers()
	err := o.loadWeights(ctx, f.c, transfers)
	if o.Version != 0 {
		err = f.outlastPruning(ctx, o, transfers, err)
	}
	if err != nil || freshSlots(familyOf(f.Config.Train.Optimizer), freshSquares) == nil {
		return err
	}
	transfers = slices.DeleteFunc(transfers, func(t transfer) bool { return t.Optimizer == "" })
	switch err := o.carryState(ctx, f.c, transfers); {
	case errors.Is(err, errNotCarried):
		f.note("%v", err)
	case err != nil:
		return err
	default:
		f.note("the optimizer's state is carried over from %s", o.Checkpoint)
	}
	return nil
}

// transfers lists the variables that the earlier model has weights for.
func (f *fitting) transfers() (transfers []transfer) {
	if f.spec.Module != nil {
		return f.moduleTransfers()
	}
	o := f.data.Origin
	for i, v := range f.weights {
		source := model.Source{Parameter: i}
		if o.Sources != nil {
			source = o.Sources[i]
		}
		if source.Parameter >= 0 {
			p := f.parameters[i]
			transfers = append(transfers, transfer{
				Source: source, To: v,
				Optimizer: familyOf(f.Config.Train.Optimizer), Rowwise: f.isRowwise(p), Squares: cmp.Or(p.Squares, freshSquares),
			})
		}
	}
	return transfers
}

func (o *origin) loadWeights(ctx context.Context, c *coordinator.Coordinator, transfers []transfer) error {
	var pieces []warmArgs
	for _, t := range transfers {
		piece := warmArgs{From: o.originKey, transfer: t}
		switch {
		case t.To.Table == nil:
			pieces = append(pieces, piece)
		case o.Shards != nil:
			for shard := range o.Shards[t.Source.Parameter] {
				piece.Shard = shard
				pieces = append(pieces, piece)
			}
		default:
			rows, step := o.Rows[t.Source.Parameter], rowsAtOnce(*t.To.Table)
			for first := 0; first < rows; first += step {
				piece.First, piece.End = first, min(first+step, rows)
				pieces = append(pieces, piece)
			}
		}
	}
	pass := coordinator.Pass{Name: "train/warm", Epoch: int(o.Version), Pieces: len(pieces)}
	return coordinator.RunPass(ctx, c, pass, warmPiece, func(i int) warmArgs { return pieces[i] }, nil)
}
