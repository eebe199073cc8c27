package launch

import (
	"context"
	"errors"

	"github.com/muster/muster/coordinator"
)

// Program is what the coordinator runs, from its beginning after each restart.
// Closures that it leaves unfinished are joined. Its context ends when the job
// is stopped, after the last checkpoint.
type Program = func(ctx context.Context, c *coordinator.Coordinator) error

// Folder returns the job's folder, as an absolute path or a URL. It needs the
// context that the program was given, and returns "" with any other.
func Folder(ctx context.Context) string {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		return l.config.Out
	}
	return ""
}

// Report lets a program edit the Progress, Training, Metrics, ConfigError and Trials of its
// status. Metrics is never nil, and edits to other fields are dropped. It needs the
// context that the program was given, and does nothing with any other.
func Report(ctx context.Context, edit func(*Status)) {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		l.edit(func(s *Status) {
			edited := *s
			if edited.Metrics == nil {
				edited.Metrics = map[string]float64{}
			}
			edit(&edited)
			s.Progress, s.Metrics, s.ConfigError, s.Trials = edited.Progress, edited.Metrics, edited.ConfigError, edited.Trials
			s.Training = edited.Training
		})
	}
}

// Record adds a value to a curve on the dashboard, and to TensorBoard's event
// files in the job's folder. It never waits for either. It needs the context that
// the program was given, and does nothing with any other, such as a closure's.
//
// What comes before a name's last slash is its run, so "train/loss" and
// "validation/loss" are two curves of the chart "loss". A step should count work
// that rolls back with the parameters: one that goes back replaces the curve from there on.
// When a run called "train" goes back, "validation" and "test" beside it lose their later points too.
func Record(ctx context.Context, name string, step int64, value float64) {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		l.observer.recorder.Record(name, step, value)
	}
}

// Reconfigure applies the live keys of config to the running job, all together
// or not at all. It ignores the others. It needs the context that the program was given.
func Reconfigure(ctx context.Context, config Config) error {
	l, ok := ctx.Value(leaderKey{}).(*leader)
	if !ok {
		return errors.New("job.Reconfigure needs the context that the program was given")
	}
	next := l.config
	next.Cluster.LogLevel, next.Checkpoint.Every, next.Scheduling = config.Cluster.LogLevel, config.Checkpoint.Every, config.Scheduling
	if err := next.Validate(); err != nil {
		return err
	}
	l.hub.Reconfigure(next.live())
	return l.level.UnmarshalText([]byte(next.Cluster.LogLevel))
}
