package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/job"
)

const (
	exitFailed   = 1
	exitBadFlags = 2
)

const help = `Run one workload on a local cluster, and print its figures as one JSON line.

  noop       empty closures
  roundtrip  schedule one closure and fetch its result
  counter    one exact add per closure
  dense      pull and push 64 MiB, beside a copy in memory
  sparse     1024 x 26 Zipf ids in a table of a million rows, with Adagrad
  mlp        Fashion-MNIST with 784-256-128-10 and Adam, until 88% accuracy
  ctr        DeepFM in batches of 1024
  table      grow, checkpoint and restore a large table, beside the disk's own speed
  startup    from launch to the first result, and idle memory
  recovery   the pause after each kind of fault, with one copy of each partition and with two
  serve      muster serve with a DeepFM, beside PyTorch behind kserve if MUSTER_PYTHON has those
  fresh      the time from an event's arrival in a folder to a served score that shows it

These need Python with the package muster-train:

  python-noop  empty closures in Python, from a program in Python
  torch        ctr as a PyTorch module, which needs PyTorch too`

// options is the command line, which the JSON line repeats.
type options struct {
	Workload   string  `json:"workload"`
	Workers    int     `json:"workers"`
	Slots      int     `json:"slots,omitempty"`
	Servers    int     `json:"ps"`
	Replicas   int     `json:"replicas"`
	Closures   int     `json:"closures"`
	Steps      int     `json:"steps_per_closure"`
	Repeats    int     `json:"repeats"`
	Rows       int     `json:"rows,omitempty"`
	Seconds    float64 `json:"seconds,omitempty"`
	Seed       uint64  `json:"seed"`
	Wire       string  `json:"wire"`
	Transport  string  `json:"transport"`
	Profile    string  `json:"profile,omitempty"`
	Data       string  `json:"data"`
	HeldOut    string  `json:"held_out,omitempty"`
	CPUProfile string  `json:"cpu_profile,omitempty"`
}

// Command returns the command "bench". The cluster's processes run it too, with the
// same arguments. When it fails, it prints why and exits with the code of package job.
func Command() *cobra.Command {
	var o options
	defaults := job.Defaults()
	command := &cobra.Command{
		Use:       "bench WORKLOAD",
		Short:     "Measure a workload on a local cluster",
		Long:      help,
		Example:   "  muster bench noop\n  muster bench ctr --workers 4 --repeats 5\n  muster bench dense --transport tls",
		ValidArgs: slices.Sorted(maps.Keys(workloads)),
		Run: func(_ *cobra.Command, args []string) {
			o.Workload = strings.Join(args, " ")
			if code := o.run(); code != 0 {
				os.Exit(code)
			}
		},
	}
	flags := command.Flags()
	flags.IntVar(&o.Workers, "workers", defaults.Cluster.Workers, "the number of workers")
	flags.IntVar(&o.Slots, "slots", 0, "the closures that a worker runs at once (default its share of the cores)")
	flags.IntVar(&o.Servers, "ps", defaults.Cluster.Servers, "the number of parameter servers")
	flags.IntVar(&o.Replicas, "replicas", defaults.Cluster.Replicas, "the copies of each partition")
	flags.IntVar(&o.Closures, "closures", 0, "the closures in a timed run (default the workload's own)")
	flags.IntVar(&o.Steps, "steps-per-closure", 0, "the steps in a closure (default the workload's own)")
	flags.IntVar(&o.Repeats, "repeats", 1, "the timed runs, whose median is reported")
	flags.IntVar(&o.Rows, "rows", 0, "the rows of table (default 10 million), or those that serve's model learns from (default 100,000)")
	flags.Float64Var(&o.Seconds, "seconds", 0, "how long each load of serve lasts (default 3), or a run of fresh (default 30)")
	flags.Uint64Var(&o.Seed, "seed", defaults.Seed, "the seed of the data and the starting weights")
	flags.StringVar(&o.Wire, "wire", defaults.Cluster.Wire, "float32 or bfloat16, for what is pulled and pushed")
	flags.StringVar(&o.Transport, "transport", "shared",
		"shared memory, as a local cluster has it; unix sockets alone; tls, as between machines; or plain tcp")
	flags.StringVar(&o.Profile, "profile", "", "route noop's closures by the scheduling profile `NAME`: "+names(profiles))
	flags.StringVar(&o.Data, "data", "/usr/share/datasets/fashion-mnist", "the `FOLDER` of mlp's IDX files")
	flags.StringVar(&o.HeldOut, "held-out", "", "write the rows that ctr is scored on to `FILE`, for a peer")
	flags.StringVar(&o.CPUProfile, "cpu-profile", "", "write a CPU profile of every process into `FOLDER`")
	return command
}

// run runs this process's role, and returns its exit code.
func (o options) run() int {
	if err := o.complete(); err != nil {
		return complain(err, exitBadFlags)
	}
	config, inherited := job.Inherited()
	if !inherited {
		config = job.Defaults()
		config.Seed, config.Cluster.Workers, config.Cluster.Servers, config.Cluster.Wire = o.Seed, o.Workers, o.Servers, o.Wire
		config.Cluster.Slots = o.Slots
		config.Cluster.Replicas, config.Access.Insecure = o.Replicas, o.Transport == "tcp"
		if o.Transport != "shared" {
			config.Cluster.SharedMemory = "never"
		}
		if o.overTCP() {
			config.Cluster.Sockets = "tcp"
		}
		if err := config.Validate(); err != nil {
			return complain(err, exitBadFlags)
		}
	}
	if o.CPUProfile != "" {
		stop, err := ProfileCPU(o.CPUProfile)
		if err != nil {
			return complain(fmt.Errorf("--cpu-profile: %w", err), exitFailed)
		}
		defer stop()
	}
	return workloads[o.Workload].run(o, config)
}

func (o options) overTCP() bool { return o.Transport == "tcp" || o.Transport == "tls" }

// complete checks the options, and fills in the workload's own counts.
func (o *options) complete() error {
	w, known := workloads[o.Workload]
	_, knownProfile := profiles[o.Profile]
	switch {
	case !known:
		return fmt.Errorf("name one workload of %s, not %q", names(workloads), o.Workload)
	case !slices.Contains([]string{"shared", "unix", "tls", "tcp"}, o.Transport):
		return fmt.Errorf("--transport: must be one of shared, unix, tls, tcp, not %q", o.Transport)
	case o.Repeats < 1 || o.Closures < 0 || o.Steps < 0:
		return fmt.Errorf("--repeats, --closures and --steps-per-closure must be at least 1")
	case o.Closures != 0 && w.closures == 0:
		return fmt.Errorf("--closures: does not apply to %s", o.Workload)
	case o.Steps != 0 && w.steps == 0:
		return fmt.Errorf("--steps-per-closure: does not apply to %s", o.Workload)
	case o.Rows < 0 || o.Rows > 0 && o.Workload != "table" && o.Workload != "serve":
		return fmt.Errorf("--rows: applies only to table and serve, and must be at least 1")
	case !(o.Seconds >= 0 && o.Seconds <= 60) || o.Seconds > 0 && o.Workload != "serve" && o.Workload != "fresh":
		return fmt.Errorf("--seconds: applies only to serve and fresh, and must be up to 60")
	case o.Repeats > 1 && (o.Workload == "startup" || o.Workload == "table"):
		return fmt.Errorf("--repeats: a cluster starts once, so run the command again instead")
	case o.Workers < 2 && o.Workload == "recovery":
		return fmt.Errorf("--workers: recovery freezes a worker, so it needs at least 2")
	case o.Replicas > 1 && o.Workload == "recovery":
		return fmt.Errorf("--replicas: recovery runs with one copy and with two")
	case o.HeldOut != "" && o.Workload != "ctr":
		return fmt.Errorf("--held-out: applies only to ctr")
	case o.Profile != "" && o.Workload != "noop":
		return fmt.Errorf("--profile: applies only to noop")
	case o.Profile != "" && !knownProfile:
		return fmt.Errorf("--profile: must be one of %s, not %q", names(profiles), o.Profile)
	}
	if o.Workload == "table" {
		o.Rows = cmp.Or(o.Rows, largeRows)
	}
	if o.Workload == "serve" {
		o.Rows, o.Seconds = cmp.Or(o.Rows, servedRows), cmp.Or(o.Seconds, servedSeconds)
	}
	if o.Workload == "fresh" {
		o.Seconds = cmp.Or(o.Seconds, freshSeconds)
	}
	o.Closures, o.Steps = cmp.Or(o.Closures, w.closures), cmp.Or(o.Steps, w.steps, 1)
	return nil
}

func names[V any](choices map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(choices)), ", ")
}

func complain(err error, code int) int {
	fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
	return code
}

// ProfileCPU profiles this process of a local cluster into ROLE-PID.pprof in a folder, until stop is called.
func ProfileCPU(folder string) (stop func(), err error) {
	config, _ := job.Inherited()
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(folder, fmt.Sprintf("%s-%d.pprof", cmp.Or(config.Role, "supervisor"), os.Getpid())))
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		file.Close()
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, nil
}
