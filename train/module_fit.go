package train

import (
	"context"
	"reflect"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/python"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/torch"
)

// reasonBadModule is for a module that breaks the trainer's rules. Python gives it too.
const reasonBadModule = "bad_module"

// trialRows is how many rows a new module is tried on.
const trialRows = 7

// buildModule builds a module on a worker, which has rows to try it on. Given variables, it sets them to the module's own starting values.
var buildModule = closure.Register("train/build", func(ctx context.Context, a assignment) (built torch.Built, err error) {
	shared, err := sharedModels.Get(ctx, modelKey{a.Data.Source.Info, a.Spec})
	if err != nil {
		return built, err
	}
	rows := standInRows(shared.encoding, trialRows)
	if a.Data.Plan.Total > 0 {
		rows, err = a.Data.read(ctx)
	}
	if err != nil {
		return built, err
	}
	pool, err := python.PoolOf(ctx)
	if err != nil {
		return built, err
	}
	var few feature.Rows
	few.TakeRange(rows, 0, min(rows.Len(), trialRows))
	module := shared.spec.Module
	err = torch.Build(ctx, pool, module, shared.encoding, &few, func(b torch.Built, values [][]float32) error {
		built = b
		if len(a.Variables) == 0 {
			return nil
		}
		if !reflect.DeepEqual(b.Tensors, module.Tensors) {
			return fault.Because(reasonBadModule, codes.FailedPrecondition,
				"%s has other tensors each time that it is built: they may depend only on its shape and its options", shared.spec.Type)
		}
		return a.Variables.setDense(ctx, values)
	})
	return built, err
})

func (all variables) setDense(ctx context.Context, values [][]float32) error {
	for i, v := range all {
		if v.Dense == nil {
			continue
		}
		if err := v.Dense.Set(ctx, values[i]); err != nil {
			return err
		}
	}
	return nil
}

// describeModule finds out which tensors the module has, unless an earlier start has. It stores nothing, so a module that fails here
// can be mended and run in the same folder.
func (f *fitting) describeModule(ctx context.Context) error {
	module := f.spec.Module
	module.Seed = uint32(compute.HashName("module", f.c.Seed()))
	if o := f.data.Origin; o != nil {
		// The earlier weights rest on whatever the constructor draws and does not store, such as a random projection.
		module.Seed = o.Spec.Module.Seed
	}
	stored, found, err := f.stored.Load()
	if err != nil {
		return err
	}
	if found {
		f.built = stored.Built
		// A module that is not the stored one is refused for that, and not for its tensors.
		err = f.checkFixed(stored)
	} else {
		err = f.gatherBuilt(ctx)
	}
	if err != nil {
		return err
	}
	module.Tensors, module.OwnLoss, module.VectorWidth = f.built.Tensors, f.built.OwnLoss, f.built.VectorWidth
	m, err := model.New(f.spec, f.data.Encoding)
	if err != nil {
		return fault.Because(reasonBadModule, codes.InvalidArgument, "%s: %v", f.spec.Type, err)
	}
	f.parameters = m.Parameters
	if o := f.data.Origin; o != nil {
		if f.moduleSources, err = module.SourcesIn(o.Spec.Module); err != nil {
			return setting.Invalid("train.init_from: %s cannot go on from the model in %s: %v", f.spec.Type, o.Dir, err)
		}
	}
	return nil
}

func (f *fitting) gatherBuilt(ctx context.Context) error {
	a, err := f.firstPiece(nil)
	if err != nil {
		return err
	}
	return coordinator.Gather(ctx, f.c, coordinator.Pass{Name: "train/describe", Pieces: 1}, buildModule,
		func(int) assignment { return a },
		func(_ int, built torch.Built) error {
			f.built = &built
			return nil
		})
}

// startModule gives the variables the module's own starting values.
func (f *fitting) startModule(ctx context.Context) error {
	a, err := f.firstPiece(f.weights)
	if err != nil {
		return err
	}
	pass := coordinator.Pass{Name: "train/start", Pieces: 1}
	return coordinator.RunPass(ctx, f.c, pass, buildModule, func(int) assignment { return a }, nil)
}

// firstPiece assigns the model the first piece of the training rows. That of a stream is empty.
func (f *fitting) firstPiece(weights variables) (assignment, error) {
	a, err := f.assign(weights)
	a.Data.Source = f.data.train.partRef
	for bundle, plan := range f.data.train.plans {
		if plan.Pieces(f.data.train.Which) > 0 {
			a.Data = f.data.train.piece(place{bundle: int32(bundle)})
			break
		}
	}
	return a, err
}

// moduleRule returns how the servers start and update one of a module's tensors.
// Its gradients are those of the mean loss, and the optimizers have the constants of torch.optim.
func (f *fitting) moduleRule(t model.Tensor, rowwise bool) (ps.Optimizer, ps.Option) {
	start := ps.Constant(t.Scale)
	switch t.Start {
	case "normal":
		start = ps.Normal(t.Scale)
	case "uniform":
		start = ps.Uniform(t.Scale)
	}
	rate := f.state.Rate
	if !t.Trained() {
		// This one keeps no state.
		return ps.SGD(rate), start
	}
	switch f.Config.Train.Optimizer {
	case "adam":
		return ps.AdamWith(rate, 0.9, 0.999, 1e-8), start
	case "ftrl":
		return ps.FTRL(rate, 1/float32(f.batchRows), 0, 0), start
	case "momentum":
		return ps.Momentum(rate, 0.9), start
	case "sgd":
		return ps.SGD(rate), start
	}
	if rowwise {
		return ps.RowwiseAdagradWith(rate, 0, 1e-10), start
	}
	return ps.AdagradWith(rate, 0, 1e-10), start
}

// moduleTransfers says how the earlier model's tensors become the module's.
func (f *fitting) moduleTransfers() (transfers []transfer) {
	earlier := f.data.Origin.Spec.Module
	for i, t := range f.spec.Module.Tensors {
		source := f.moduleSources[i]
		if source.Parameter < 0 {
			f.note("%s is new, and starts as the module makes it", t.Name)
			continue
		}
		// The gradient of a mean is smaller than that of a sum, by the batch's size.
		next := transfer{Source: source, To: f.weights[i], Squares: freshSquares / float32(f.batchRows) / float32(f.batchRows)}
		if t.Trained() && earlier.Tensors[source.Parameter].Trained() {
			next.Optimizer, next.Rowwise = familyOf(f.Config.Train.Optimizer), f.isRowwise(f.parameters[i])
		}
		transfers = append(transfers, next)
	}
	return transfers
}
