package cli

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// exit is the error of a command that has printed all it has to say, and only sets the exit code.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// MusterWith returns the command muster. Its caller supplies the benchmarks and the demo, so that the other programs do not link them.
func MusterWith(bench *cobra.Command, demo Demo) *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Muster trains models on a cluster of parameter servers. Kill anything, and every example still counts exactly once.",
		Example: `  muster demo
  muster run --train clicks.csv --test later.csv --label clicked --out clicks
  muster status clicks
  muster predict clicks new.csv > scores.csv`,
	}
	cobra.EnableCommandSorting = false
	root.AddCommand(demoCommand(demo), inspectCommand(), runCommand(), sweepCommand(), statusCommand(), stopCommand(), scaleCommand())
	root.AddCommand(predictCommand(), evalCommand(), recommendCommand(), serveCommand(), exportCommand(), pythonModelCommand())
	root.AddCommand(dashboardCommand(), deployCommand(), bench, versionCommand())
	return root
}

// Execute runs a command, and returns the exit code. An error is one line on standard error.
func Execute(root *cobra.Command, args []string) int {
	// Go's own exit code for a crash is 2, which here means bad flags.
	debug.SetTraceback("crash")
	root.SilenceErrors, root.SilenceUsage, root.Version = true, true, version()
	root.SetArgs(append([]string{}, args...))
	addCompletions(root)
	refuseRepeats(root)
	begun := false
	root.PersistentPreRun = func(*cobra.Command, []string) { begun = true }
	out := console.Watch(root.OutOrStdout())
	root.SetOut(out)
	cmd, err := root.ExecuteC()
	if lost := out.Err(); lost != nil && (!begun || !actsOnJob(cmd)) {
		console.New(root.ErrOrStderr()).Line("%s: standard output cannot be written: %v", root.Name(), lost)
		return exitFailed
	}
	if code, ok := errors.AsType[exit](err); ok || err == nil {
		return int(code)
	}
	if !begun {
		// Cobra's suggestions come on lines of their own.
		err = setting.Invalid("%s (see %s --help)", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
		// Other commands have --out too, but do not run the job in that folder.
		if runsJob(cmd) {
			return int(refuse(job.Config{Out: namedFolder(args)}, err))
		}
	}
	console.New(root.ErrOrStderr()).Line("%s: %v", root.Name(), err)
	if fault.HasReason(err, fault.BadConfig) {
		return exitUsage
	}
	return exitFailed
}

func runsJob(cmd *cobra.Command) bool {
	return slices.Contains([]string{"run", "sweep", "demo", "coordinator"}, cmd.Name())
}

// actsOnJob reports whether a command's work is what it does to a job. Such a command succeeds even if its output cannot be written.
func actsOnJob(cmd *cobra.Command) bool {
	return runsJob(cmd) || slices.Contains([]string{"stop", "scale"}, cmd.Name())
}

// refuse ends a job that cannot start, and records why if its folder is known.
func refuse(config job.Config, err error) exit {
	failure := fault.From(err, fault.Node{})
	failure.Message = console.Clean(failure.Message)
	return exit(job.Refuse(config, failure))
}

// namedFolder finds --out on a command line that cobra has refused.
func namedFolder(args []string) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.BoolP("help", "h", false, "")
	out := flags.String("out", "", "")
	_ = flags.Parse(args)
	return *out
}

// arguments checks for the arguments named. One in brackets is optional, and one that ends in dots may repeat.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if n := len(args); n < len(names) && !strings.HasPrefix(names[n], "[") {
			return fmt.Errorf("%s is missing", strings.TrimRight(names[n], "."))
		}
		if n := len(names); len(args) > n && (n == 0 || !strings.HasSuffix(names[n-1], "...")) {
			return fmt.Errorf("unexpected argument %q", args[n])
		}
		return nil
	}
}
