package train

import (
	"context"
	"fmt"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/worker"
)

// origin is the earlier model that a job goes on from.
type origin struct {
	originKey
	Spec model.Spec
	// Rows counts those of each parameter that is a table.
	Rows []int
}

type originKey struct {
	Dir string
	// Checksum covers the weights, so that one job never mixes two models.
	Checksum uint32
}

// openOrigin leaves the weights in their file, as every worker of a host opens the model.
func openOrigin(ctx context.Context, dir string) (m *saved.Model, checksum uint32, err error) {
	if m, err = saved.OpenInPlace(ctx, dir); err != nil {
		return nil, 0, badOrigin(err)
	}
	if checksum, err = m.Checksum(); err != nil {
		defer m.Close()
		return nil, 0, badOrigin(err)
	}
	return m, checksum, nil
}

func badOrigin(err error) error { return badModel(fmt.Errorf("train.init_from: %w", err)) }

func readOrigin(ctx context.Context, dir string) (*origin, *feature.Encoding, error) {
	m, checksum, err := openOrigin(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	defer m.Close()
	return &origin{originKey: originKey{absolutePath(dir), checksum}, Spec: m.Network, Rows: m.Rows()}, m.Encoding, nil
}

// foundAt returns the origin, which may be nil, for a resumed job that names dir. The model may have been moved there.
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
	moved, _, err := readOrigin(ctx, dir)
	if err == nil && moved.Checksum != o.Checksum {
		return nil, incompatible("its train.init_from was %q, and %q holds another model", was, now)
	}
	return moved, err
}

var origins = worker.NewResource(func(ctx context.Context, key originKey) (*saved.Model, error) {
	m, checksum, err := openOrigin(ctx, key.Dir)
	if err != nil {
		return nil, err
	}
	if checksum != key.Checksum {
		defer m.Close()
		return nil, incompatible("the model in %s has changed since that job began", key.Dir)
	}
	return m, nil
})

// warmArgs asks for a dense variable, or a table's rows from First up to End.
type warmArgs struct {
	From       originKey
	Parameter  int
	To         variable
	First, End int
}

var warmPiece = closure.Register("train/warm", func(ctx context.Context, a warmArgs) (struct{}, error) {
	m, err := origins.Get(ctx, a.From)
	if err != nil {
		return struct{}{}, err
	}
	w, err := m.Read(a.Parameter, a.First, a.End)
	if err != nil {
		return struct{}{}, badOrigin(err)
	}
	if a.To.Table == nil {
		return struct{}{}, a.To.Dense.Set(ctx, w.Values)
	}
	return struct{}{}, a.To.Table.Set(ctx, w.Keys, w.Values)
})

// load has the workers copy the model to the servers.
func (o *origin) load(ctx context.Context, c *coordinator.Coordinator, into variables) error {
	const pieceFloats = 1 << 20
	var pieces []warmArgs
	for i, v := range into {
		if v.Table == nil {
			pieces = append(pieces, warmArgs{From: o.originKey, Parameter: i, To: v})
			continue
		}
		step := pieceFloats / (v.Table.Width() + 2)
		for first := 0; first < o.Rows[i]; first += step {
			pieces = append(pieces, warmArgs{o.originKey, i, v, first, min(first+step, o.Rows[i])})
		}
	}
	return coordinator.RunPass(ctx, c, coordinator.Pass{Name: "train/warm", Pieces: len(pieces)}, warmPiece,
		func(i int) warmArgs { return pieces[i] }, nil)
}
