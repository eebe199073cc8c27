package train

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/nn"
)

// variable is a parameter's place on the servers. One of the two is set.
type variable struct {
	Table *ps.Table `cbor:",omitempty"`
	Dense *ps.Dense `cbor:",omitempty"`
}

// variables follow the order of a network's parameters.
type variables []variable

// declare creates the variables, or finds them after a restart. With early stopping, the best epoch's weights are saved with
// their optimizer's state, for a later job that goes on from them.
func (f *fitting) declare(ctx context.Context) (variables, error) {
	c, parameters, m := f.c, f.parameters, f.Config.Model
	// Tables have the same keys, so each gets a part of the budget by the rough size of its row.
	rowBytes := func(p *nn.Parameter) float64 { return float64(8*p.Size() + 40) }
	var allRowBytes float64
	for _, p := range parameters {
		if p.Table {
			allRowBytes += rowBytes(p)
		}
	}
	share := func(bytes float64) int64 {
		return max(int64(float64(m.MemoryBudget)*bytes/allRowBytes), min(m.MemoryBudget, 1))
	}
	if f.data.Stream != nil && f.data.retrieves() {
		width := catalog.TableOf(f.data.Encoding).Width()
		// An item's row has no optimizer's state.
		itemBytes := float64(4*width + 40)
		allRowBytes += itemBytes
		if err := f.declareItems(ctx, width, share(itemBytes)); err != nil {
			return nil, err
		}
	}
	all := make(variables, len(parameters))
	for i, p := range parameters {
		optimizer, start := f.rule(i)
		options := append(f.agingOptions(i), start)
		if f.stopsEarly {
			options = append(options, ps.SaveState())
		}
		if !p.Table {
			dense, err := c.Dense(ctx, p.Name, p.Size(), optimizer, options...)
			if err != nil {
				return nil, refusedSetting(err)
			}
			all[i].Dense = &dense
			continue
		}
		options = append(options, ps.AdmitAfter(m.AdmitAfter), ps.EvictAfter(m.EvictAfter), ps.MemoryBudget(share(rowBytes(p))))
		table, err := c.Table(ctx, p.Name, p.Size(), optimizer, options...)
		if err != nil {
			return nil, refusedSetting(err)
		}
		all[i].Table = &table
	}
	return all, nil
}

// rule returns how the servers update a parameter, and how they start it.
func (f *fitting) rule(parameter int) (ps.Optimizer, ps.Option) {
	if f.spec.Module != nil {
		return f.moduleRule(f.spec.Module.Tensors[parameter])
	}
	p, start := f.parameters[parameter], ps.Constant(0)
	if p.Start != 0 {
		start = ps.Uniform(p.Start)
	}
	return optimizerOf(f.Config.Train, p, f.state.Rate*f.rateShare(p), f.batchRows, f.data.Origin.startsSumsLarge()), start
}

// refusedSetting blames the job's settings for a variable that the servers cannot hold.
func refusedSetting(err error) error {
	if e, ok := errors.AsType[*coordinator.Error](err); ok && e.Code == codes.InvalidArgument && e.Reason == "" {
		return setting.Invalid("model: %s", e.Message)
	}
	return err
}

// saved returns the copies of the variables that hold the best weights so far.
func (all variables) saved() variables {
	twins := make(variables, len(all))
	for i, v := range all {
		if v.Table != nil {
			twins[i].Table = new(v.Table.Saved())
		} else {
			twins[i].Dense = new(v.Dense.Saved())
		}
	}
	return twins
}

func (all variables) pull(ops []ps.Op, keys *ps.Keys, parameters []*nn.Parameter) []ps.Op {
	for i, v := range all {
		if v.Table != nil {
			ops = append(ops, v.Table.PullOp(keys, parameters[i].Value))
		} else {
			ops = append(ops, v.Dense.PullOp(parameters[i].Value))
		}
	}
	return ops
}

// lookup adds the reads for scoring a batch. Dense variables do not change between batches, so only the first batch reads them.
func (all variables) lookup(ops []ps.Op, keys *ps.Keys, parameters []*nn.Parameter, first bool) []ps.Op {
	for i, v := range all {
		if v.Table != nil {
			ops = append(ops, v.Table.LookupOp(keys, parameters[i].Value))
		} else if first {
			ops = append(ops, v.Dense.LookupOp(parameters[i].Value))
		}
	}
	return ops
}

func (all variables) push(ops []ps.Op, keys *ps.Keys, parameters []*nn.Parameter) []ps.Op {
	for i, v := range all {
		if v.Table != nil {
			ops = append(ops, v.Table.PushOp(keys, parameters[i].Grad))
		} else {
			ops = append(ops, v.Dense.PushOp(parameters[i].Grad))
		}
	}
	return ops
}
