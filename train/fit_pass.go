package train

import (
	"context"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/metric"
)

const progressEvery = 200 * time.Millisecond

// pass applies every training row once. It returns the mean loss of the batches that ran since this coordinator started.
func (f *fitting) pass(ctx context.Context, epoch int) (float64, error) {
	setbacks := f.state.Setbacks
	work := passWork{
		name: "train/epoch", epoch: epoch, data: f.data.train, batches: f.batches, once: f.limit == 1,
		rate: func(done float64) float64 {
			return scheduled(f.schedule, (float64(epoch-1)+done)/float64(f.limit), done, setbacks)
		},
	}
	var total stepResult
	curves := f.newCurveRecorder(epoch)
	stop := f.watch(ctx, epoch, curves)
	defer stop()
	err := f.apply(ctx, work, func(r stepResult) {
		total.add(r)
		curves.add(r)
	})
	stop()
	if err == nil {
		curves.finish(ctx)
	}
	return total.mean(f.data.Encoding), err
}

// passWork is a pass that trains. The ledger knows it by its name and its epoch.
type passWork struct {
	name  string
	epoch int
	data  part
	// batches is the number in each piece. once says that no later pass reads the pieces.
	batches int
	once    bool
	// rate gives the schedule's share of the learning rate, once a share of the pass is done.
	rate func(done float64) float64
}

// apply trains on each row of a part exactly once, and hands on the result of each closure.
func (f *fitting) apply(ctx context.Context, work passWork, each func(stepResult)) error {
	t, data, seed, epoch := f.Config.Train, work.data, f.c.Seed(), work.epoch
	pass := coordinator.Pass{Name: work.name, Epoch: epoch}
	order := asyncOrder(data, seed, epoch, work.batches)
	if t.Mode == modeSync {
		// The batches of a round come from as many bundles as may be open, so that as many workers can take them.
		data.Interleave = data.found.Interleave(t.Round)
		pass.Round, order = t.Round, syncOrder(data, seed, epoch, work.batches, t.Round)
	}
	pass.Pieces = order.closures()
	pass.Locality = func(i int) string { return data.piece(order.at(i).place).key() }
	if data.bundled() {
		pass.Bundle = func(i int) string { return data.bundleKey(int(order.at(i).bundle)) }
		pass.Interleave = data.Interleave
	}
	pass.Rate = func(i int) float32 {
		return f.rateMultiple(earlyStoppingRateShare(t, f.definition), work.rate(float64(i)/float64(pass.Pieces)))
	}
	assigned, err := f.assign(f.weights)
	if err != nil {
		return err
	}
	common := stepArgs{
		assignment: assigned,
		Batches:    work.batches, Objective: objectiveOf(t, f.data.Sample), Examples: f.counter, Items: f.data.Items,
	}
	return coordinator.RunPass(ctx, f.c, pass, trainPiece, func(i int) stepArgs {
		a, step := common, order.at(i)
		a.Data, a.First, a.End = data.piece(step.place), step.first, step.end
		a.Data.Once = work.once && t.Mode != modeSync
		a.Shuffle = compute.HashName("shuffle", a.Data.Plan.Seed, uint64(epoch), uint64(a.Data.Number))
		if pass.Round > 0 {
			first := i - i%pass.Round
			a.RoundSize = min(pass.Round, pass.Pieces-first)
		}
		return a
	}, func(_ int, r stepResult) {
		f.noteBuild(r.Build)
		each(r)
	})
}

// rateMultiple returns what turns the variables' declared rate into the one in force, times some shares.
func (f *fitting) rateMultiple(shares ...float64) float32 {
	multiple := f.learningRate(f.defaultRate()) / float64(f.state.Rate)
	for _, share := range shares {
		multiple *= share
	}
	return float32(min(max(multiple, math.SmallestNonzeroFloat32), math.MaxFloat32))
}

// noteBuild warns of each further build of PyTorch that the workers turn out to have.
func (f *fitting) noteBuild(build string) {
	if build == "" || slices.Contains(f.builds, build) {
		return
	}
	f.builds = append(f.builds, build)
	if len(f.builds) > 1 {
		f.c.Logger().Warn("the workers have different builds of PyTorch, so a sync model will not be the same to the byte",
			zap.Strings("builds", f.builds))
	}
}

// assign offers the workers the model as it is now, and returns an assignment that lacks only its data.
func (f *fitting) assign(weights variables) (assignment, error) {
	spec, err := f.c.Broadcast([]byte(jsonOf(f.spec)))
	t := f.Config.Train
	return assignment{Spec: spec, Variables: weights, Reproducible: t.Mode == modeSync, Device: t.device()}, err
}

// learningRate returns the rate in force, or the given one if the job leaves it open.
func (j Job) learningRate(ifOpen float64) float64 {
	if j.LearningRate == nil {
		return j.Config.Train.LearningRate
	}
	rate := j.LearningRate()
	if math.IsNaN(rate) {
		return ifOpen
	}
	return rate
}

// defaultRate is PyTorch's for a module with Adam, as the usual one suits Adagrad and would wreck it.
func (f *fitting) defaultRate() float64 {
	const torchAdamRate = 0.001
	if f.spec.Module != nil && f.Config.Train.Optimizer == "adam" {
		return torchAdamRate
	}
	return defaultRate
}

// watch reports progress until the function that it returns is first called.
func (f *fitting) watch(ctx context.Context, epoch int, curves *curveRecorder) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(f.reported.Add(progressEvery))):
				// The error is dropped, because the pass itself reports a lost server.
				if applied, err := f.reportProgress(ctx, epoch, f.limit); err == nil {
					curves.reach(ctx, applied)
				}
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// reportProgress reads the servers' count of examples, and tells the status and the observer.
func (f *fitting) reportProgress(ctx context.Context, epoch, epochs int) (applied int64, err error) {
	f.reported = time.Now()
	applied, err = f.counter.Value(ctx)
	if err != nil {
		return 0, err
	}
	rows := f.data.train.rows()
	p := Progress{Epoch: epoch, Epochs: epochs, EpochRows: rows, Applied: applied, Total: rows * int64(epochs), EarlyStopping: f.stopsEarly}
	if f.endsOnHeldOut() {
		p.Total += f.data.heldOut.rows()
	}
	f.report(p, f.training(epoch))
	if f.Observer.Progress != nil {
		f.Observer.Progress(p)
	}
	return applied, nil
}

// reportStop reports progress once more for a job that is being stopped, because its last report is older than its last checkpoint.
func (f *fitting) reportStop(ctx context.Context) {
	if ctx.Err() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// If the servers do not answer, the last report stays in the status.
	_, _ = f.reportProgress(ctx, f.state.Begun, f.limit)
}

// score runs the model over a part of the data, and changes nothing.
func (f *fitting) score(ctx context.Context, name string, epoch int, data part, weights variables) (*metric.Tallies, error) {
	var total metric.Tallies
	assigned, err := f.assign(weights)
	if err != nil {
		return nil, err
	}
	var closures []scoreArgs
	for bundle, plan := range data.plans {
		// One closure scores a whole bundle, so that it is decoded once. Where all the data is one bundle, the workers share its pieces.
		pieces, each := plan.Pieces(data.Which), 1
		if data.bundled() {
			each = pieces
		}
		for first := 0; first < pieces; first += each {
			assigned.Data = data.piece(place{bundle: int32(bundle), piece: int32(first)})
			closures = append(closures, scoreArgs{assigned, first + each})
		}
	}
	pass := coordinator.Pass{Name: name, Epoch: epoch, Pieces: len(closures)}
	pass.Locality = func(i int) string { return closures[i].Data.key() }
	if data.bundled() {
		pass.Bundle = func(i int) string { return data.bundleKey(closures[i].Data.Plan.Bundle) }
	}
	return &total, coordinator.Gather(ctx, f.c, pass, scorePieces,
		func(i int) scoreArgs { return closures[i] },
		func(_ int, tally metric.Tallies) error {
			total.Merge(&tally)
			return nil
		})
}
