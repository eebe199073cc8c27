package train

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
)

// runKey is the context key of the prefix that a trial gives the names of its curves.
type runKey struct{}

// record adds a point to a curve. The step is the count of examples applied, which rolls back with the weights.
func record(ctx context.Context, name string, step int64, value float64) {
	run, _ := ctx.Value(runKey{}).(string)
	job.Record(ctx, run+name, step, value)
}

func (f *fitting) recordMetrics(ctx context.Context, data string, epoch int, metrics Metrics) {
	recordMetrics(ctx, data, int64(epoch)*f.data.train.rows(), metrics)
}

// recordMetrics calls the log loss or the RMSE "loss", so that it shares a chart with the training loss.
func recordMetrics(ctx context.Context, data string, step int64, metrics Metrics) {
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		value := metrics[name]
		if name == "log_loss" || name == "rmse" {
			name = metric.JointLoss
		}
		// A slash in a label's name would be taken for the end of the run's.
		name = strings.ReplaceAll(name, "/", "_")
		record(ctx, data+"/"+name, step, value)
	}
}

func (r *stepResult) add(other stepResult) {
	r.Loss, r.Weight, r.Own = r.Loss+other.Loss, r.Weight+other.Weight, r.Own || other.Own
	r.Build = cmp.Or(other.Build, r.Build)
}

// mean returns the log loss, the RMSE or a module's own loss, or 0 for no examples.
func (r stepResult) mean(enc *feature.Encoding) float64 {
	switch {
	case r.Weight == 0:
		return 0
	case enc.Task == feature.Regression && !r.Own:
		return enc.Heads()[0].TargetUnit() * math.Sqrt(2*r.Loss/r.Weight)
	}
	return r.Loss / r.Weight
}

// curveRecorder draws the curves of loss and throughput through one epoch.
type curveRecorder struct {
	*fitting
	// end is the step at which the epoch ends.
	end int64

	mu sync.Mutex
	// window sums the results since the last point. That point was recorded at step and at, and showed the results in last.
	window, last stepResult
	step         int64
	at           time.Time
}

// unknownStep is the step of an epoch that an earlier coordinator may have begun, until the servers give their count.
const unknownStep = -1

func (f *fitting) newCurveRecorder(epoch int) *curveRecorder {
	rows := f.data.train.rows()
	t := &curveRecorder{fitting: f, end: int64(epoch) * rows, step: int64(epoch-1) * rows, at: time.Now()}
	if f.firstPass.IsZero() {
		f.firstPass = t.at
		if f.c.Resumed() != "" {
			t.step = unknownStep
		}
	}
	return t
}

func (t *curveRecorder) add(r stepResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.window.add(r)
}

// reach takes the current count of examples, and records a point if one is due.
func (t *curveRecorder) reach(ctx context.Context, step int64) (recorded bool) {
	const slowest = 10 * time.Second
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	switch passed := now.Sub(t.at); {
	case t.step == unknownStep && t.window.Weight == 0:
		t.step, t.at = step, now
		return false
	case t.window.Weight == 0 || step <= t.step:
		return false
	// Points get rarer as the job gets older. A point just before the end is skipped, as the last one would have too few examples.
	case step < t.end && (passed < min(now.Sub(t.firstPass)/300, slowest) || t.end-step < (step-t.step)/2):
		return false
	}
	record(ctx, "train/loss", step, t.window.mean(t.data.Encoding))
	if t.step != unknownStep {
		record(ctx, "train/examples_per_second", step, float64(step-t.step)/now.Sub(t.at).Seconds())
	}
	t.last, t.window, t.step, t.at = t.window, stepResult{}, step, now
	return true
}

// finish records the epoch's last point, once nothing else calls reach.
func (t *curveRecorder) finish(ctx context.Context) {
	// A count that arrived late may already have used the last results for an earlier step, so they are used again.
	if t.window.Weight == 0 {
		t.window = t.last
	}
	t.reach(ctx, t.end)
}
