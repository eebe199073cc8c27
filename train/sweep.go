package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/feature"
)

const (
	reasonAllTrialsFailed = "all_trials_failed"
	learningRateKey       = "train.learning_rate"
)

// Sweep trains several settings side by side on one cluster, and ranks them on held-out rows.
// Its Run method is a job.Program.
type Sweep struct {
	// Job gives the data and the folder. Its Observer hears notes about the data, and the best trial's Result.
	// Its LearningRate serves the trials that have its Config's rate and no "train.learning_rate" among their Params.
	Job    Job
	Trials []Trial
	// Parallel is how many trials run at once. 0 means 1.
	Parallel int
	// Ended, if set, hears of each trial as it ends. It is called one at a time with the Observer.
	Ended func(Outcome)
	// Ranked, if set, gets all the outcomes at the end: the best first, and failures last.
	Ranked func([]Outcome)
}

// Trial is one setting of a sweep.
type Trial struct {
	// Params describe it to people, by the keys of a job file. They set nothing, but a
	// resumed sweep knows a trial by them as well as by its Model and Train.
	Params map[string]json.RawMessage
	Model  Model
	// Train's HoldOut and InitFrom are ignored: all trials share the Job's.
	Train Train
	// Err, if set, is why the trial's settings could not be made. The trial fails with it.
	Err error
}

// String returns the Params as text, such as "model.dim=8 train.l1=0.1".
func (t Trial) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(t.Params)) {
		pairs = append(pairs, key+"="+strings.Trim(string(t.Params[key]), `"`))
	}
	return strings.Join(pairs, " ")
}

func (s Sweep) ownsRate(t Trial) bool {
	return t.Params[learningRateKey] != nil || t.Train.LearningRate != s.Job.Config.Train.LearningRate
}

// id identifies a trial after a restart, wherever it is in the list. The id is stored,
// so neither a live edit nor a later release may change it.
func (s Sweep) id(t Trial) string {
	var pairs []string
	if s.ownsRate(t) {
		pairs = append(pairs, learningRateKey+"="+strconv.FormatFloat(t.Train.LearningRate, 'g', -1, 64))
	}
	t.Train.LearningRate, t.Train.HoldOut, t.Train.InitFrom, t.Train.Device = 0, 0, "", ""
	t.Model.ShardAbove, t.Model.KeepValues = 0, nil
	if t.Train.Optimizer == adagrad {
		// The ids that folders hold leave it out.
		t.Train.Optimizer = ""
	}
	pairs = slices.Concat(pairs, statedSettings(t.Model.settings()), statedSettings(t.Train.settings()))
	slices.Sort(pairs)
	sum := sha256.Sum256([]byte(t.String() + "\n" + strings.Join(pairs, "\n")))
	return fmt.Sprintf("trial-%x", sum[:8])
}

// Outcome is how a trial ended.
type Outcome struct {
	// Index is the trial's place in [Sweep.Trials].
	Index int
	// Failure is nil for a trial that succeeded.
	Failure *job.Failure
	// Loss ranks the trials: it is the log loss or the RMSE of the held-out rows.
	Loss    float64
	HeldOut Metrics
	// The rest is as in a [Result].
	HeldOutRows       string
	HeldOutNotes      []string
	Epochs, BestEpoch int
	Examples          int64
}

// Run runs the trials that have not ended before, and writes the best model. A trial that fails does not stop the others. The sweep
// fails if its data or its folder is at fault, or if every trial fails.
func (s Sweep) Run(ctx context.Context, c *coordinator.Coordinator) error {
	if s.Job.Out = cmp.Or(s.Job.Out, job.Folder(ctx)); s.Job.Out == "" || len(s.Trials) == 0 {
		return setting.Invalid("a sweep needs the job's folder and at least one trial")
	}
	if s.Job.Config.Data.Follow {
		return setting.Invalid("data.follow: %s", streamNotSwept)
	}
	b, err := openLeaderboard(ctx, c, s)
	if err != nil {
		return err
	}
	if resumed := c.Resumed(); resumed != "" {
		s.Job.note("%s; %d of %d trials had ended", resumed, len(b.ranking()), len(s.Trials))
	}
	data, err := s.prepare(ctx, c, b)
	if err != nil {
		return err
	}
	if data.heldOut.rows() == 0 {
		return fault.Because(reasonBadData, codes.FailedPrecondition,
			"the data has too few rows to hold any out, so trials cannot be ranked: give data.validation")
	}
	job.Report(ctx, func(status *job.Status) { status.Progress.BadRows = data.badRows() })
	s.Job.note("%d trials, ranked on %d rows that none of them trains on", len(s.Trials), data.heldOut.rows())
	if err := s.Job.keepValues(ctx, c, data, s.models()...); err != nil {
		return err
	}
	b.expect(ctx, data)
	data.share(max(s.Parallel, 1))

	running, trialCtx := errgroup.WithContext(ctx)
	running.SetLimit(max(s.Parallel, 1))
	for i := 0; i < len(s.Trials) && trialCtx.Err() == nil; i++ {
		running.Go(func() error { return s.try(trialCtx, c, data, b, i, s.Parallel <= 1) })
	}
	if err := cmp.Or(running.Wait(), ctx.Err()); err != nil {
		return err
	}
	// Trials that ran out of memory beside others may fit alone.
	for i := range s.Trials {
		if b.ended(i) {
			continue
		}
		if err := s.try(ctx, c, data, b, i, true); err != nil {
			return err
		}
	}
	if err := s.conclude(ctx, c, data, b); err != nil {
		return err
	}
	return s.Job.finish(ctx, c, data)
}

func (s Sweep) models() (models []Model) {
	for _, t := range s.Trials {
		models = append(models, t.Model)
	}
	return models
}

// try runs trial i and records its outcome. It returns an error only for a failure that is not the trial's own.
func (s Sweep) try(ctx context.Context, c *coordinator.Coordinator, data *prepared, b *leaderboard, i int, alone bool) error {
	id := b.ids[i]
	if b.ended(i) {
		// A checkpoint may have brought its variables back. Ending the group frees them.
		return c.Group(ctx, id, func(*coordinator.Coordinator) error { return nil })
	}
	err := s.Trials[i].Err
	if err == nil {
		b.setState(ctx, i, trialRunning)
		err = c.Group(ctx, id, func(g *coordinator.Coordinator) error { return s.fit(ctx, g, data, b, i) })
	}
	switch {
	case err == nil || b.ended(i):
		return err
	case ctx.Err() != nil || failsTheSweep(err):
		b.setState(ctx, i, trialPending)
		return err
	case !alone && fault.HasReason(err, fault.OutOfMemory):
		c.Logger().Info("a trial ran out of memory, and will run alone after the others", zap.Stringer("params", s.Trials[i]))
		b.setState(ctx, i, trialPending)
		return nil
	}
	c.Logger().Info("a trial failed", zap.Stringer("params", s.Trials[i]), zap.Error(err))
	return b.record(ctx, i, entry{Outcome: Outcome{Failure: job.FailureOf(err)}})
}

func failsTheSweep(err error) bool {
	return fault.Restartable(err) || slices.ContainsFunc(
		[]string{reasonBadData, reasonBadRow, reasonBadModel, fault.OutputUnwritable, fault.Fenced, fault.UnknownVersion},
		func(reason string) bool { return fault.HasReason(err, reason) })
}

func (s Sweep) fit(ctx context.Context, g *coordinator.Coordinator, data *prepared, b *leaderboard, i int) error {
	ctx = context.WithValue(ctx, runKey{}, b.runs[i]+"/")
	t := s.Trials[i]
	j := Job{Config: Config{Data: s.Job.Config.Data, Model: t.Model, Train: t.Train}}
	j.report = func(p Progress, training *job.Training) { b.setProgress(ctx, i, p, training) }
	if !s.ownsRate(t) {
		j.LearningRate = s.Job.LearningRate
	}
	f, err := j.fit(ctx, g, data)
	if err != nil {
		return err
	}
	if math.IsNaN(f.loss - f.loss) {
		return diverged("the held-out loss is %v", f.loss)
	}
	e := entry{Outcome: Outcome{Loss: f.loss, HeldOut: f.heldOut, Epochs: f.epochs, BestEpoch: f.bestEpoch, Examples: f.examples}}
	e.HeldOutRows, e.HeldOutNotes = data.validatedOn().Rows(), f.state.HeldOutNotes
	// The weights are freed when the group ends, so a trial that takes the lead is tested and exported now.
	if b.wouldLead(i, e) {
		e.TestData = data.test.id()
		if e.Test, err = f.test(ctx); err != nil {
			return err
		}
		e.TestNotes = f.testNotes
		if err := f.export(ctx, s.Job.Out, b.modelOf(i), nil); err != nil {
			return err
		}
	}
	return b.record(ctx, i, e)
}

func (s Sweep) conclude(ctx context.Context, c *coordinator.Coordinator, data *prepared, b *leaderboard) error {
	ranking := b.ranking()
	if s.Ranked != nil {
		s.Ranked(ranking)
	}
	best := ranking[0]
	if best.Failure != nil {
		reason := fault.OutOfMemory
		if slices.ContainsFunc(ranking, func(o Outcome) bool { return o.Failure.Reason != fault.OutOfMemory }) {
			reason = reasonAllTrialsFailed
		}
		return fault.Because(reason, codes.FailedPrecondition,
			"every trial failed; the first, %s, with %s: %s", s.Trials[best.Index], best.Failure.Reason, best.Failure.Message)
	}
	result := Result{
		Model: s.Job.modelFolder(), Epochs: best.Epochs, BestEpoch: best.BestEpoch, Examples: best.Examples, HeldOut: best.HeldOut,
		HeldOutRows: data.validatedOn().Rows(), HeldOutNotes: best.HeldOutNotes,
	}
	err := b.publish(ctx, data, best.Index, result.Model, s.Job.replacing(c, data))
	if e := b.stored.Entries[b.ids[best.Index]]; e.TestData == data.test.id() {
		result.Test, result.TestNotes = e.Test, e.TestNotes
	} else if err == nil && data.Test.Found != nil {
		result.Test, result.TestNotes, err = s.testAgain(ctx, result.Model)
	}
	if err != nil {
		return err
	}
	job.Report(ctx, func(status *job.Status) { status.Metrics, status.MetricNotes = result.Test, result.TestNotes })
	if s.Job.Observer.Finished != nil {
		s.Job.Observer.Finished(result)
	}
	return nil
}

// testAgain scores test data that was named after the best trial had left the servers.
func (s Sweep) testAgain(ctx context.Context, dir string) (Metrics, []string, error) {
	p, err := Load(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	defer p.Close()
	// These name columns of the training files, which the test files need not have in the same places.
	options := s.Job.Config.Data.DataOptions
	options.Ignore, options.Categorical, options.Numeric, options.Lists = nil, nil, nil, nil
	options.User, options.Item, options.Shares = "", "", nil
	options.Group = p.description.Encoding.ColumnName(options.Group)
	in := Input{Paths: s.Job.Config.Data.Test, Options: options}
	if p.description.Encoding.Task == feature.Retrieval {
		in.Exclude = s.Job.Config.Data.Train
	}
	result, err := p.Evaluate(ctx, in, "")
	if err != nil {
		return nil, nil, err
	}
	return result.Metrics, result.Notes, nil
}
