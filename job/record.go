package job

import "context"

// Record adds a value to a curve on the dashboard, and to TensorBoard's event
// files in the job's folder. It never waits for either. It needs the context that
// the program was given, and does nothing with any other, such as a closure's.
//
// What comes before a name's last slash is its run, so "train/loss" and
// "validation/loss" are two curves of the chart "loss". A step should count work
// that rolls back with the parameters: one that goes back replaces the curve from there on.
func Record(ctx context.Context, name string, step int64, value float64) {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		l.observer.recorder.Record(name, step, value)
	}
}
