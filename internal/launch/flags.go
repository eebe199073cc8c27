package launch

import (
	"errors"
	"flag"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/launch/discovery"
	"github.com/muster/muster/internal/launch/setting"
)

// AddFlags defines flags that set c's fields, with their present values as
// defaults. A flag that stands for a key of the job file has that key as its annotation "key".
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Role, "role", c.Role, "coordinator, worker or ps; with none, a supervised local cluster")
	flags.StringVar(&c.Out, "out", c.Out, "the job's folder; use it again to resume")
	flags.Uint64Var(&c.Seed, "seed", c.Seed, "the seed of all that is random")
	flags.StringVar(&c.Listen, "listen", c.Listen, "the `HOST:PORT` at which this node listens (default a free port on loopback, or on the way to the coordinator)")
	flags.StringVar(&c.Join, "join", c.Join, "the coordinator's `HOST:PORT`")
	flags.StringToStringVar(&c.NodeLabels, "node-label", c.NodeLabels, "a `KEY=VALUE` label of this node, for scheduling profiles")
	c.Access.addFlags(flags)

	flags.IntVar(&c.Cluster.Workers, "workers", c.Cluster.Workers, "the workers of a local cluster")
	flags.IntVar(&c.Cluster.Servers, "ps", c.Cluster.Servers, "the number of parameter servers")
	flags.IntVar(&c.Cluster.Replicas, "replicas", c.Cluster.Replicas, "the copies of each partition")
	flags.IntVar(&c.Cluster.Slots, "slots", c.Cluster.Slots, "the closures that a worker runs at once (default its share of the cores)")
	flags.DurationVar(&c.Cluster.LostAfter, "lost-after", c.Cluster.LostAfter, "about how long a node may be silent before it is lost")
	flags.DurationVar(&c.Cluster.JoinTimeout, "join-timeout", c.Cluster.JoinTimeout, "how long to wait for the coordinator, or for its servers, before exiting 1")
	flags.DurationVar(&c.Cluster.Grace, "grace", c.Cluster.Grace, "how long the last checkpoint may take after a stop signal")
	flags.IntVar(&c.Cluster.MaxRestarts, "max-restarts", c.Cluster.MaxRestarts, "give up after this many restarts in a row without progress")
	flags.Var(optionalInt{&c.Cluster.RestartExitCode}, "restart-exit-code", "the exit code when parameters were lost or S3 stayed away (default 138)")
	flags.StringVar(&c.Cluster.Kernels, "kernels", c.Cluster.Kernels, "auto, avx512, avx2, neon or go")
	flags.StringVar(&c.Cluster.Wire, "wire", c.Cluster.Wire, "float32, or bfloat16 for a slow network")
	flags.StringVar(&c.Cluster.Sockets, "sockets", c.Cluster.Sockets, "unix or tcp, between the nodes of a local cluster")
	flags.Int64Var(&c.Cluster.CacheBytes, "cache-bytes", c.Cluster.CacheBytes, "the memory in which a worker keeps parsed data")
	flags.StringVar(&c.Cluster.LogLevel, "log-level", c.Cluster.LogLevel, "debug, info, warn or error")
	flags.StringVar(&c.Cluster.LogFormat, "log-format", c.Cluster.LogFormat, "text or json")
	flags.DurationVar(&c.Checkpoint.Every, "checkpoint-every", c.Checkpoint.Every, "the time between checkpoints")

	for _, name := range strings.Fields("workers ps replicas slots lost-after join-timeout grace max-restarts restart-exit-code kernels wire sockets cache-bytes log-level log-format") {
		flags.Lookup(name).Annotations = map[string][]string{"key": {"cluster." + strings.ReplaceAll(name, "-", "_")}}
	}
	flags.Lookup("checkpoint-every").Annotations = map[string][]string{"key": {"checkpoint.every"}}
}

type optionalInt struct{ to **int }

func (o optionalInt) Type() string { return "int" }

func (o optionalInt) String() string {
	if *o.to == nil {
		return ""
	}
	return strconv.Itoa(**o.to)
}

func (o optionalInt) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("not a whole number")
	}
	*o.to = &n
	return nil
}

// parse reads the command line, with the program's own flags, and then MUSTER_NAME for each flag of ours that was not given.
func (c *Config) parse(args []string) error {
	ours := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.AddFlags(ours)
	setting.RefuseRepeats(ours)
	all := pflag.NewFlagSet(programName(), pflag.ContinueOnError)
	all.SetOutput(os.Stdout)
	all.AddFlagSet(ours)
	all.AddFlagSet(pflag.CommandLine)
	all.AddGoFlagSet(flag.CommandLine)
	if err := all.Parse(args); err != nil {
		return err
	}
	// The program may have arguments too, and finds them in flag.Args.
	if err := flag.CommandLine.Parse(append([]string{"--"}, all.Args()...)); err != nil {
		return err
	}
	var names []string
	ours.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if err := discovery.FillFlags(ours, names); err != nil {
		return err
	}
	return c.fromScheduler(ours.Changed("ps"))
}
