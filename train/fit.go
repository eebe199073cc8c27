package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/torch"
	"github.com/muster/muster/train/nn"
)

// fitState records how far a fit has come. It rolls back with the weights, and it is stored before the fit acts on it. Its field names
// are stored keys.
type fitState struct {
	// Fixed holds the settings that may not change, by key.
	Fixed map[string]string
	// Rate is the learning rate that the variables were declared with. Passes scale it to the one in force.
	Rate float32
	// Tuned says that the network follows from the evidence of the data. It is false in a fit that v0.1 began.
	Tuned bool
	// Joint says that the tables are the parts of one. They lie apart in a fit that began without it.
	Joint bool `cbor:",omitempty"`
	// Started says that the weights are ready for the first epoch.
	Started bool
	// Epochs counts the finished epochs. Begun is the last epoch that may have pushed a gradient.
	Epochs, Begun int
	// Best is the epoch whose weights make the model, and Loss and HeldOut are its results.
	Best    int
	Loss    float64
	HeldOut Metrics
	// HeldOutNotes explain the metrics of the held-out rows. Those are the same rows in every epoch.
	HeldOutNotes []string
	// Gain is the last epoch that brought a clear gain, and GainLoss is its loss.
	Gain     int
	GainLoss float64
	// Waited counts the level epochs that have cost no patience.
	Waited int
	// Setbacks counts the other epochs that did not lower the held-out loss at all.
	Setbacks int
	// Final is empty until the epochs are over and the fit turns to its held-out rows.
	Final finalStage
	// Built is nil unless the model is a module.
	Built *torch.Built `cbor:",omitempty"`
}

// fitting is a fit that is under way, on the coordinator.
type fitting struct {
	Job
	c          *coordinator.Coordinator
	data       *prepared
	spec       model.Spec
	definition model.Definition
	parameters []*nn.Parameter
	weights    variables
	counter    ps.Counter
	// itemTables is set in retrieval on a stream.
	itemTables *itemTables
	// built and moduleSources are set for a module. The second says where its tensors lie in the model of a warm start.
	built         *torch.Built
	moduleSources []model.Source
	// builds are those of PyTorch that have trained the module.
	builds []string

	stopsEarly      bool
	limit, patience int
	schedule        string
	batchSize       int
	batches         int // The number of batches in each piece.
	batchRows       int // The rows in the largest batch. A piece is cut evenly.
	stored          coordinator.State[fitState]
	state           fitState
	reported        time.Time
	// firstPass is when this process began to train.
	firstPass time.Time
}

// fit trains a model in c, which may be a group, or goes on from where an earlier start left off.
func (j Job) fit(ctx context.Context, c *coordinator.Coordinator, data *prepared) (*fitted, error) {
	f, err := j.plan(c, data)
	if err != nil {
		return nil, err
	}
	if f.spec.Module != nil {
		if err := f.describeModule(ctx); err != nil {
			return nil, err
		}
	}
	if err := f.begin(ctx); err != nil {
		return nil, err
	}
	for !f.over() {
		if err := f.epoch(ctx); err != nil {
			f.reportStop(ctx)
			return nil, err
		}
	}
	if f.endsOnHeldOut() {
		if err := f.trainOnHeldOut(ctx); err != nil {
			f.reportStop(ctx)
			return nil, err
		}
	}
	state := f.state
	result := &fitted{fitting: f, final: f.weights, heldOut: state.HeldOut, loss: state.Loss, epochs: state.Epochs, bestEpoch: state.Best}
	if f.stopsEarly {
		result.final = f.weights.saved()
	}
	if err := result.calibrate(ctx); err != nil {
		return nil, err
	}
	result.examples, err = f.reportProgress(ctx, f.state.Epochs, f.state.Epochs)
	return result, err
}

func (j Job) plan(c *coordinator.Coordinator, data *prepared) (*fitting, error) {
	t := j.Config.Train
	if err := cmp.Or(j.Config.Model.validate(), t.validate()); err != nil {
		return nil, err
	}
	course := coordinator.NewState[fitState](c, "train/course")
	stored, _, err := course.Load()
	if err != nil {
		return nil, err
	}
	spec, err := data.specFor(j.Config.Model, stored)
	if err != nil {
		return nil, err
	}
	definition, err := model.Lookup(spec.Type)
	if err != nil {
		return nil, setting.Invalid("model: %v", err)
	}
	if data.Origin == nil {
		spec.Offset = data.firstOffset()
	}
	m, err := model.New(spec, data.Encoding)
	if err != nil {
		return nil, setting.Invalid("model: %v", err)
	}
	f := &fitting{
		Job: j, c: c, data: data, spec: spec, definition: definition, parameters: m.Parameters, stopsEarly: t.Epochs == 0,
		limit: t.Epochs, schedule: cmp.Or(t.Schedule, "cooldown"), stored: course,
	}
	f.Config.Train.Optimizer = cmp.Or(t.Optimizer, f.defaultOptimizer(stored))
	if data.Stream != nil {
		// A stream is one epoch that never ends.
		f.stopsEarly, f.limit, f.schedule = false, 1, "constant"
		f.batchSize = batchSize(t, 0)
		f.batchRows = f.batchSize
		return f, nil
	}
	pieces, pieceRows := data.train.pieces()
	pieceRows = int(data.drawn(int64(pieceRows)))
	f.batchSize = batchSize(t, data.drawn(data.train.rows()))
	f.batches = (pieceRows-1)/f.batchSize + 1
	f.batchRows = (pieceRows-1)/f.batches + 1
	if f.stopsEarly {
		if data.heldOut.rows() == 0 {
			return nil, setting.Invalid("train.epochs: the data has too few rows to hold any out, so state how many epochs to train")
		}
		updates := pieces * f.batches
		if t.Mode == modeSync {
			updates = (updates-1)/t.Round + 1
		}
		f.patience, f.limit = stoppingRule(t, updates)
		f.schedule = cmp.Or(t.Schedule, "plateau")
	}
	return f, nil
}

// fixed returns the settings that a resumed job may not change: those that decide the variables, and which rows each push covers.
func (f *fitting) fixed() map[string]string {
	m, t := f.Config.Model, f.Config.Train
	epochs := "a fixed number"
	if f.stopsEarly {
		epochs = "unset"
	}
	fixed := map[string]string{
		"model.type": f.spec.Type, "model.dim": jsonOf(f.spec.Dim), "model.hidden": jsonOf(f.spec.Hidden),
		"model.admit_after": jsonOf(m.AdmitAfter), "model.evict_after": jsonOf(m.EvictAfter), "model.memory_budget": jsonOf(m.MemoryBudget),
		"train.epochs": epochs, "train.optimizer": t.Optimizer, "train.schedule": f.schedule,
		"train.l1": jsonOf(t.L1), "train.l2": jsonOf(t.L2),
		"train.batch_size": jsonOf(f.batchSize), "train.mode": t.Mode, "train.round": jsonOf(t.Round),
		"count of held-out rows": jsonOf(f.data.train.sums.Held),
	}
	if f.data.Stream != nil {
		fixed["model.expire_after"] = m.ExpireAfter.String()
	}
	if module := f.spec.Module; module != nil {
		fixed["module's source"], fixed["model.options"] = "of the SHA-256 "+module.Source.SHA256[:12], jsonOf(module.Options)
	}
	return fixed
}

// resume loads the state of an earlier start and checks that this start can continue from it. Without one it stores a new state.
func (f *fitting) resume(ctx context.Context) error {
	stored, found, err := f.stored.Load()
	if err != nil {
		return err
	}
	if !found {
		f.state = fitState{Fixed: f.fixed(), Rate: float32(f.Config.Train.LearningRate), Tuned: true, Built: f.built}
		f.state.Joint = f.joinsTables()
		return f.stored.Store(ctx, f.state)
	}
	f.state = stored
	if err := f.checkFixed(stored); err != nil {
		return err
	}
	switch {
	case stored.Begun > f.limit:
		return incompatible("it has reached epoch %d, and train.epochs or train.max_epochs now allows %d", stored.Begun, f.limit)
	case stored.Final != "" && !f.over():
		return incompatible("it has trained on its held-out rows, so they can judge no more epochs")
	case f.over():
		f.note("training had already finished, after %d epochs", stored.Epochs)
	}
	return nil
}

// checkFixed refuses the settings that differ from those of an earlier start, and may not.
func (f *fitting) checkFixed(stored fitState) error {
	if stored.Fixed["train.schedule"] == "plateau" && f.Config.Train.Schedule == "" && f.data.heldOut.rows() == 0 {
		// Without held-out rows, plateau is a constant rate. A job that began with it keeps it when the key is removed.
		f.schedule = "plateau"
	}
	t := f.Config.Train
	idle := map[string]bool{"train.round": t.Mode != modeSync, "train.l1": t.Optimizer == "ftrl" && f.definition.Unweighted}
	var changes []string
	for key, now := range f.fixed() {
		// An earlier release may not have had the key.
		if was, known := stored.Fixed[key]; known && was != now && !idle[key] {
			changes = append(changes, fmt.Sprintf("%s was %s, not %s", key, was, now))
		}
	}
	slices.Sort(changes)
	if changes != nil {
		return incompatible("its %s", strings.Join(changes, "; "))
	}
	return nil
}

func (f *fitting) begin(ctx context.Context) (err error) {
	f.note("model: %s", f.spec.Describe(f.data.Encoding))
	if data := f.data.train; data.bundled() {
		f.note("the training data is read in %d bundles, %d at a time", len(data.plans), data.Interleave)
	}
	if f.stopsEarly {
		f.note("training on %d rows until %d others stop improving", f.data.train.rows(), f.data.heldOut.rows())
	}
	if err := f.resume(ctx); err != nil {
		return err
	}
	origin := f.data.Origin
	if f.weights, err = f.declare(ctx); err != nil {
		return err
	}
	if f.counter, err = f.c.Counter(ctx, "train/examples"); err != nil {
		return err
	}
	if !f.state.Started && f.spec.Module != nil {
		if err := f.startModule(ctx); err != nil {
			return err
		}
	}
	if !f.state.Started && origin != nil {
		if err := f.loadOrigin(ctx); err != nil {
			return err
		}
	}
	// The earlier model is the one to beat, unless that would drop columns that were just added.
	if !f.state.Started && origin != nil && !origin.Gains {
		if _, err := f.validate(ctx, 0); err != nil {
			return err
		}
	}
	f.state.Started = true
	return nil
}

// epoch trains and validates the next epoch. After a restart, the pass skips the pieces that are done and the other steps repeat.
func (f *fitting) epoch(ctx context.Context) error {
	start, number := time.Now(), f.state.Epochs+1
	if f.state.Begun < number {
		f.state.Begun = number
		if err := f.stored.Store(ctx, f.state); err != nil {
			return err
		}
	}
	loss, err := f.pass(ctx, number)
	if err != nil {
		return err
	}
	heldOut, err := f.validate(ctx, number)
	if err != nil {
		return err
	}
	// One write ends this epoch and begins the next.
	f.state.Epochs = number
	if !f.over() {
		f.state.Begun++
	}
	if err := f.stored.Store(ctx, f.state); err != nil {
		return err
	}
	if f.Observer.Epoch != nil {
		best := f.stopsEarly && f.state.Best == number
		f.Observer.Epoch(Epoch{
			Number: number, Loss: loss, HeldOut: heldOut, HeldOutNotes: f.state.HeldOutNotes, Best: best, Elapsed: time.Since(start),
		})
	}
	return nil
}

// validate scores the held-out rows, and saves the weights if they are the best so far.
func (f *fitting) validate(ctx context.Context, epoch int) (Metrics, error) {
	if f.data.heldOut.rows() == 0 {
		f.state.Best = epoch
		return nil, nil
	}
	loss, metrics, err := f.scoreHeldOut(ctx, epoch)
	if err != nil {
		return nil, err
	}
	f.recordMetrics(ctx, "validation", epoch, metrics)
	if f.weigh(epoch, loss, metrics) && f.stopsEarly {
		err = f.c.SaveWeights(ctx)
	}
	return metrics, err
}

// scoreHeldOut returns the loss that epochs are compared by, and the metrics.
func (f *fitting) scoreHeldOut(ctx context.Context, epoch int) (float64, Metrics, error) {
	if f.data.Encoding.Task == feature.Retrieval {
		metrics, err := f.rankHeldOut(ctx, epoch)
		return rankingLoss(metrics), metrics, err
	}
	tally, err := f.score(ctx, "train/held-out", epoch, f.data.heldOut, f.weights)
	if err != nil {
		return 0, nil, err
	}
	if tally.Weightless() {
		const cause = "every held-out row has the weight 0, so no epoch can be judged"
		return 0, nil, fault.Because(reasonBadData, codes.FailedPrecondition, cause)
	}
	heads := f.data.Encoding.Heads()
	f.state.HeldOutNotes = tally.Notes(heads)
	return tally.Loss(heads), tally.Metrics(heads), nil
}
