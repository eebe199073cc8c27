package job

import (
	"context"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/launch"
)

// Program is what the coordinator runs, from its beginning after each restart.
// Closures that it leaves unfinished are joined. Its context ends when the job
// is stopped, after the last checkpoint.
type Program = func(ctx context.Context, c *coordinator.Coordinator) error

func onRootGroup(program Program) launch.Program {
	return func(ctx context.Context, root *coord.Group) error {
		return program(ctx, (*coordinator.Coordinator)(root))
	}
}

// Main plays the role that the command line or the environment gives, and exits.
// Each flag can also be set as a variable: --join as MUSTER_JOIN, and so on.
// With no role, it follows TF_CONFIG or Slurm's variables, or else starts a local cluster.
//
// Main parses the flags that the program has defined with package flag too, written with two dashes.
func Main(program Program) { Defaults().Main(program) }

// Main is the package's [Main] with c in place of [Defaults]. Flags and variables still overrule it.
func (c Config) Main(program Program) { launch.Main(launch.Config(c), onRootGroup(program)) }

// InProcess runs a job with all its nodes in this process, over loopback, which
// suits tests. It returns the job's error. Nothing is restarted, but another
// call with the same Out resumes. When ctx ends the job stops after a checkpoint.
//
// It logs only at the level debug. A busy process can starve its own nodes, so
// a Cluster.LostAfter that is left at its default counts as 30 seconds.
func InProcess(ctx context.Context, config Config, program Program) (err error) {
	return launch.InProcess(ctx, launch.Config(config), onRootGroup(program))
}

// Run is Main for a launcher that has its own command line. It returns the exit
// code, and has printed any error. It takes over SIGINT, SIGTERM and SIGHUP.
//
// A local cluster starts this executable again with the same arguments. See [Inherited].
func Run(config Config, program Program) int {
	return launch.Run(launch.Config(config), onRootGroup(program))
}

// Refuse ends a job that could not get as far as [Run], and returns its exit code.
// It prints the error, and records it if the job's folder is known and holds no job that has begun.
func Refuse(config Config, err error) int { return launch.Refuse(launch.Config(config), err) }

// Inherited reports whether this process is a node of a local cluster, and if so
// returns the Config to give to [Run]. A worker or a server needs nothing else.
func Inherited() (Config, bool) {
	config, ok := launch.Inherited()
	return Config(config), ok
}

// Folder returns the job's folder, as an absolute path or a URL. It needs the
// context that the program was given, and returns "" with any other.
func Folder(ctx context.Context) string { return launch.Folder(ctx) }

// Report lets a program edit the Progress, Training, Metrics, MetricNotes, ConfigError and Trials of its
// status. Metrics is never nil, and edits to other fields are dropped. It needs the
// context that the program was given, and does nothing with any other.
func Report(ctx context.Context, edit func(*Status)) { launch.Report(ctx, edit) }

// Record adds a value to a curve on the dashboard, and to TensorBoard's event
// files in the job's folder. It never waits for either. It needs the context that
// the program was given, and does nothing with any other, such as a closure's.
//
// What comes before a name's last slash is its run, so "train/loss" and
// "validation/loss" are two curves of the chart "loss". A step should count work
// that rolls back with the parameters: one that goes back replaces the curve from there on.
// When a run called "train" goes back, "validation" and "test" beside it lose their later points too.
func Record(ctx context.Context, name string, step int64, value float64) {
	launch.Record(ctx, name, step, value)
}

// Reconfigure applies the live keys of config to the running job, all together
// or not at all. It ignores the others. It needs the context that the program was given.
func Reconfigure(ctx context.Context, config Config) error {
	return launch.Reconfigure(ctx, launch.Config(config))
}

// Stop has the job in a folder take a checkpoint and exit, as SIGTERM does, and
// waits until it has. A job that has ended already is no error.
func Stop(ctx context.Context, dir string) error { return launch.Stop(ctx, dir) }

// Scale resizes the local cluster that runs in a folder, while its job goes on. A 0 leaves
// a number as it is. It waits until the nodes have come or gone and the partitions have moved.
// If a server has no memory for them, it returns that as an error.
func Scale(ctx context.Context, dir string, workers, servers int) error {
	return launch.Scale(ctx, dir, workers, servers)
}
