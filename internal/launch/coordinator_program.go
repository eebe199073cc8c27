package launch

import (
	"context"
	"errors"
	"time"

	"github.com/muster/muster/internal/coord"
)

// Program is job.Program with the root group in place of its public name.
type Program = func(ctx context.Context, root *coord.Group) error

// Folder returns the folder of the job whose program was given ctx.
func Folder(ctx context.Context) string {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		return l.config.Out
	}
	return ""
}

// LostAfter returns the cluster.lost_after of the job whose program was given ctx.
func LostAfter(ctx context.Context) time.Duration {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		return l.config.Cluster.LostAfter
	}
	return 0
}

// Report applies an edit to the fields of the status that belong to the program.
func Report(ctx context.Context, edit func(*Status)) {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		l.edit(func(s *Status) {
			edited := *s
			if edited.Metrics == nil {
				edited.Metrics = map[string]float64{}
			}
			edit(&edited)
			s.Progress, s.Metrics, s.ConfigError, s.Trials = edited.Progress, edited.Metrics, edited.ConfigError, edited.Trials
			s.Training, s.MetricNotes = edited.Training, edited.MetricNotes
			s.Following, s.Waiting = edited.Following, edited.Waiting
			if s.Waiting == "" {
				l.waitingSince = time.Time{}
			} else if l.waitingSince.IsZero() {
				l.waitingSince = time.Now()
			}
		})
	}
}

// Record adds a value to a curve in the job's history.
func Record(ctx context.Context, name string, step int64, value float64) {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		l.observer.recorder.Record(name, step, value)
	}
}

// Reconfigure applies the live keys of config to the running job, all together or not at all.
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
	l.cluster.Reconfigure(next.live())
	return l.level.UnmarshalText([]byte(next.Cluster.LogLevel))
}
