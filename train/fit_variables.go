package train

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/nn"
)

// variable is a parameter's place on the servers. Either Table or Dense is set.
type variable struct {
	Table *ps.Table `cbor:",omitempty"`
	Dense *ps.Dense `cbor:",omitempty"`
	// Joint is set on the first table, if all the tables are the parts of that one.
	Joint *ps.Table `cbor:",omitempty"`
}

// variables follow the order of a network's parameters.
type variables []variable

// declare creates the variables, or finds them after a restart.
func (f *fitting) declare(ctx context.Context) (variables, error) {
	budget, err := f.divideBudget(ctx)
	if err != nil {
		return nil, err
	}
	all := make(variables, len(f.parameters))
	var joined []int
	for i, p := range f.parameters {
		optimizer, start := f.rule(i)
		switch {
		case !p.Table:
			dense, err := f.c.Dense(ctx, p.Name, p.Size(), optimizer, append(f.options(i), start)...)
			if err != nil {
				return nil, refusedSetting(err)
			}
			all[i].Dense = &dense
		case f.state.Joint:
			joined = append(joined, i)
		default:
			options := append(f.options(i), start, ps.MemoryBudget(budget(f.rowBytes(p))))
			table, err := f.c.Table(ctx, p.Name, p.Size(), optimizer, options...)
			if err != nil {
				return nil, refusedSetting(err)
			}
			all[i].Table = &table
		}
	}
	if joined == nil {
		return all, nil
	}
	return all, f.declareJoint(ctx, all, joined, budget(f.keyBytes()))
}

// declareJoint declares the parameters at some indexes as the parts of one table.
func (f *fitting) declareJoint(ctx context.Context, all variables, joined []int, budget int64) error {
	var parts []ps.Part
	for _, i := range joined {
		optimizer, start := f.rule(i)
		parts = append(parts, ps.Part{Name: f.parameters[i].Name, Width: f.parameters[i].Size(), Optimizer: optimizer, Start: start})
	}
	joint, tables, err := f.c.JointTable(ctx, "train/rows", parts, append(f.options(joined[0]), ps.MemoryBudget(budget))...)
	if err != nil {
		return refusedSetting(err)
	}
	for part, i := range joined {
		all[i].Table = &tables[part]
	}
	all[joined[0]].Joint = &joint
	return nil
}

// joinsTables reports whether a new fit keeps its tables in one. A network's tables all have the keys of the batch, while a module
// looks up what it likes in each.
func (f *fitting) joinsTables() bool {
	if m := f.Config.Model; f.data.Origin != nil && (m.MemoryBudget > 0 || m.EvictAfter > 0) {
		// A warm start loads one table after another. A row that was evicted in between would come back without its first part.
		return false
	}
	const mostTables, mostWidth = 64, 1 << 16
	tables, width := 0, 0
	for _, p := range f.parameters {
		if p.Table {
			tables++
			width += p.Size()
		}
	}
	return f.spec.Module == nil && tables > 1 && tables <= mostTables && width <= mostWidth
}

// options are those of a parameter, but for its start and its budget. With early stopping, the best epoch's weights are saved with
// their optimizer's state, for a later job that goes on from them.
func (f *fitting) options(parameter int) []ps.Option {
	options := f.agingOptions(parameter)
	if f.stopsEarly {
		options = append(options, ps.SaveState())
	}
	if f.parameters[parameter].Table {
		m := f.Config.Model
		options = append(options, ps.AdmitAfter(m.AdmitAfter), ps.EvictAfter(m.EvictAfter))
	}
	return options
}

// rowOverhead is about the bytes that a row's head and its slot in the index take.
const rowOverhead = 40

// rowBytes is the rough size of a table's row.
func (f *fitting) rowBytes(p *nn.Parameter) int {
	if f.isRowwise(p) {
		return 4*(p.Size()+1) + rowOverhead
	}
	return 8*p.Size() + rowOverhead
}

// keyBytes is about what a key takes in all the network's tables.
func (f *fitting) keyBytes() (bytes int) {
	for _, p := range f.parameters {
		if !p.Table {
			continue
		}
		if f.state.Joint && bytes > 0 {
			bytes -= rowOverhead
		}
		bytes += f.rowBytes(p)
	}
	return bytes
}

// divideBudget returns the part of the memory budget for a table whose rows take so many bytes. The tables have the same keys, so
// each gets a part by the size of its row. The items of a stream get theirs here.
func (f *fitting) divideBudget(ctx context.Context) (share func(rowBytes int) int64, err error) {
	budget, allBytes := f.Config.Model.MemoryBudget, f.keyBytes()
	share = func(rowBytes int) int64 {
		return max(int64(float64(budget)*float64(rowBytes)/float64(allBytes)), min(budget, 1))
	}
	if f.data.Stream == nil || !f.data.retrieves() {
		return share, nil
	}
	width := catalog.TableOf(f.data.Encoding).Width()
	// An item's row has no optimizer's state.
	itemBytes := 4*width + rowOverhead
	allBytes += itemBytes
	return share, f.declareItems(ctx, width, share(itemBytes))
}

// rule returns how the servers update a parameter, and how they start it.
func (f *fitting) rule(parameter int) (ps.Optimizer, ps.Option) {
	if f.spec.Module != nil {
		return f.moduleRule(f.spec.Module.Tensors[parameter], f.isRowwise(f.parameters[parameter]))
	}
	p, start := f.parameters[parameter], ps.Constant(0)
	if p.Start != 0 {
		start = ps.Uniform(p.Start)
	}
	return f.optimizerOf(p), start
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
		if v.Joint != nil {
			twins[i].Joint = new(v.Joint.Saved())
		}
	}
	return twins
}

// apart reports whether no joint table holds the tables.
func (all variables) apart() bool {
	return !slices.ContainsFunc(all, func(v variable) bool { return v.Joint != nil })
}
