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
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/nn"
)

// course is how far a fit has come. It rolls back with the weights, and is stored before it is acted on.
type course struct {
	// Fixed holds the settings that may not change, by key.
	Fixed map[string]string
	// Rate is the learning rate that the variables were declared with. Passes scale it to the one in force.
	Rate float32
	// Started says that the weights are ready for the first epoch.
	Started bool
	// Epochs are done, and Begun is the last that may have pushed.
	Epochs, Begun int
	// Best is the epoch whose weights make the model, and Loss and HeldOut are its results.
	Best    int
	Loss    float64
	HeldOut Metrics
	// Gain is the last epoch that brought a clear gain, and GainLoss is its loss.
	Gain     int
	GainLoss float64
	// Setbacks counts the epochs that brought none at all.
	Setbacks int
}

// fitting is a fit under way.
type fitting struct {
	Job
	c          *coordinator.Coordinator
	data       *prepared
	spec       model.Spec
	parameters []*nn.Parameter
	weights    variables
	counter    ps.Counter

	stopsEarly      bool
	limit, patience int
	schedule        string
	batchSize       int
	batches         int // in each piece
	batchRows       int // in the largest of them, as a piece is cut evenly
	state           coordinator.State[course]
	course          course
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
	if err := f.begin(ctx); err != nil {
		return nil, err
	}
	for !f.over() {
		if err := f.epoch(ctx); err != nil {
			f.reportStop(ctx)
			return nil, err
		}
	}
	result := &fitted{fitting: f, final: f.weights, heldOut: f.course.HeldOut, loss: f.course.Loss, epochs: f.course.Epochs, bestEpoch: f.course.Best}
	if f.stopsEarly {
		result.final = f.weights.saved()
	}
	result.examples, err = f.reportProgress(ctx, f.course.Epochs, f.course.Epochs)
	return result, err
}

func (j Job) plan(c *coordinator.Coordinator, data *prepared) (*fitting, error) {
	t := j.Config.Train
	if err := cmp.Or(j.Config.Model.validate(), t.validate()); err != nil {
		return nil, err
	}
	spec, err := data.specOf(j.Config.Model)
	if err != nil {
		return nil, err
	}
	m, err := model.New(spec, data.Encoding)
	if err != nil {
		return nil, setting.Invalid("model: %v", err)
	}
	f := &fitting{
		Job: j, c: c, data: data, spec: spec, parameters: m.Parameters, stopsEarly: t.Epochs == 0,
		limit: t.Epochs, schedule: cmp.Or(t.Schedule, "cooldown"), state: coordinator.NewState[course](c, "train/course"),
	}
	pieces := int64(data.train.pieces())
	f.batchSize = batchSize(t, data.train.rows())
	pieceRows := int((data.train.rows()-1)/pieces) + 1
	f.batches = (pieceRows-1)/f.batchSize + 1
	f.batchRows = (pieceRows-1)/f.batches + 1
	if f.stopsEarly {
		if data.heldOut.rows() == 0 {
			return nil, setting.Invalid("train.epochs: the data has too few rows to hold any out, so state how many epochs to train")
		}
		updates := int(pieces) * f.batches
		if t.Mode == modeSync {
			updates = (updates-1)/t.Round + 1
		}
		f.patience, f.limit = stoppingRule(t, updates)
		f.schedule = cmp.Or(t.Schedule, "plateau")
	}
	return f, nil
}

// fixed lists what decides the variables, and which rows each push stands for.
func (f *fitting) fixed() map[string]string {
	m, t := f.Config.Model, f.Config.Train
	epochs := "a fixed number"
	if f.stopsEarly {
		epochs = "unset"
	}
	return map[string]string{
		"model.type": f.spec.Type, "model.dim": jsonOf(f.spec.Dim), "model.hidden": jsonOf(f.spec.Hidden),
		"model.admit_after": jsonOf(m.AdmitAfter), "model.evict_after": jsonOf(m.EvictAfter), "model.memory_budget": jsonOf(m.MemoryBudget),
		"train.epochs": epochs, "train.optimizer": t.Optimizer, "train.schedule": f.schedule,
		"train.l1": jsonOf(t.L1), "train.l2": jsonOf(t.L2),
		"train.batch_size": jsonOf(f.batchSize), "train.mode": t.Mode, "train.round": jsonOf(t.Round),
		"count of held-out rows": jsonOf(f.data.train.Plan.Held),
	}
}

// recall loads the course of an earlier start and checks that this one can follow it, or begins a new one.
func (f *fitting) recall(ctx context.Context) error {
	stored, found, err := f.state.Load()
	if err != nil {
		return err
	}
	if !found {
		f.course = course{Fixed: f.fixed(), Rate: float32(f.Config.Train.LearningRate)}
		return f.state.Store(ctx, f.course)
	}
	f.course = stored
	if stored.Fixed["train.schedule"] == "plateau" && f.Config.Train.Schedule == "" && f.data.heldOut.rows() == 0 {
		// With no rows to follow, plateau is a constant rate. A job that began so keeps that when the key is taken away.
		f.schedule = "plateau"
	}
	t := f.Config.Train
	idle := map[string]bool{"train.round": t.Mode != modeSync, "train.l1": t.Optimizer == "ftrl" && f.spec.Type == model.MLP}
	var changes []string
	for key, now := range f.fixed() {
		// An earlier release may not have had the key.
		if was, known := stored.Fixed[key]; known && was != now && !idle[key] {
			changes = append(changes, fmt.Sprintf("%s was %s, not %s", key, was, now))
		}
	}
	slices.Sort(changes)
	switch {
	case changes != nil:
		return incompatible("its %s", strings.Join(changes, "; "))
	case stored.Begun > f.limit:
		return incompatible("it has reached epoch %d, and train.epochs or train.max_epochs now allows %d", stored.Begun, f.limit)
	case f.over():
		f.note("training had already finished, after %d epochs", stored.Epochs)
	}
	return nil
}

func (f *fitting) begin(ctx context.Context) (err error) {
	f.note("model: %s", describeSpec(f.spec, f.data.Encoding))
	if f.stopsEarly {
		f.note("training on %d rows until %d others stop improving", f.data.train.rows(), f.data.heldOut.rows())
	}
	if err := f.recall(ctx); err != nil {
		return err
	}
	origin := f.data.Origin
	if f.weights, err = declare(ctx, f.c, f.parameters, f.Config.Model, func(p *nn.Parameter) ps.Optimizer {
		return optimizerOf(f.Config.Train, p, f.course.Rate, f.batchRows, origin != nil)
	}); err != nil {
		return err
	}
	if f.counter, err = f.c.Counter(ctx, "train/examples"); err != nil {
		return err
	}
	if !f.course.Started && origin != nil {
		f.note("going on from the model in %s", origin.Dir)
		if err := origin.load(ctx, f.c, f.weights); err != nil {
			return err
		}
		// The earlier model is the one to beat.
		if _, err := f.judge(ctx, 0); err != nil {
			return err
		}
	}
	f.course.Started = true
	return nil
}

func (f *fitting) over() bool {
	k := f.course
	return k.Epochs >= f.limit || f.stopsEarly && k.Begun == k.Epochs && k.Epochs-k.Gain >= f.patience
}

// epoch trains and judges the next epoch. After a restart anywhere in it, the pass skips what it has done and the rest repeats.
func (f *fitting) epoch(ctx context.Context) error {
	start, number := time.Now(), f.course.Epochs+1
	if f.course.Begun < number {
		f.course.Begun = number
		if err := f.state.Store(ctx, f.course); err != nil {
			return err
		}
	}
	loss, err := f.pass(ctx, number)
	if err != nil {
		return err
	}
	heldOut, err := f.judge(ctx, number)
	if err != nil {
		return err
	}
	// One write ends this epoch and begins the next.
	f.course.Epochs = number
	if !f.over() {
		f.course.Begun++
	}
	if err := f.state.Store(ctx, f.course); err != nil {
		return err
	}
	if f.Observer.Epoch != nil {
		f.Observer.Epoch(Epoch{Number: number, Loss: loss, HeldOut: heldOut, Best: f.stopsEarly && f.course.Best == number, Elapsed: time.Since(start)})
	}
	return nil
}

// judge scores the held-out rows, and saves the weights if they are the best so far.
func (f *fitting) judge(ctx context.Context, epoch int) (Metrics, error) {
	// An epoch must lower the loss by this share to renew the patience.
	const clearGain = 1e-3
	k := &f.course
	if f.data.heldOut.rows() == 0 {
		k.Best = epoch
		return nil, nil
	}
	tally, err := f.score(ctx, "train/held-out", epoch, f.data.heldOut, f.weights)
	if err != nil {
		return nil, err
	}
	task, first := f.data.Encoding.Task, k.HeldOut == nil
	loss, metrics := tally.MeanLoss(task), tally.Metrics(task)
	if tally.Weight == 0 {
		return nil, fault.Because(reasonBadData, codes.FailedPrecondition, "every held-out row has the weight 0, so no epoch can be judged")
	}
	f.recordMetrics(ctx, "validation", epoch, metrics)
	if first || loss < k.GainLoss*(1-clearGain) {
		k.Gain, k.GainLoss = epoch, loss
	}
	if !first && loss >= k.Loss {
		k.Setbacks++
		if f.stopsEarly {
			return metrics, nil
		}
	}
	k.Best, k.Loss, k.HeldOut = epoch, loss, metrics
	if f.stopsEarly {
		err = f.c.SaveWeights(ctx)
	}
	return metrics, err
}
