package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

const setUsage = "set any key of the job file, as `KEY=VALUE`; may be repeated"

// flagFilter chooses the flags of job.Config that a command has.
type flagFilter func(setting.Setting) bool

func allFlags(setting.Setting) bool { return true }

// flagsFor chooses the flags that are declared for a command, and those that are named.
func flagsFor(command setting.Commands, names ...string) flagFilter {
	return func(s setting.Setting) bool { return s.For&command != 0 || slices.Contains(names, s.Flag) }
}

// clusterFlags are a command's flags of job.Config, and the value that they set.
type clusterFlags struct {
	cmd    *cobra.Command
	config *job.Config
	table  setting.Table
}

func addClusterFlags(cmd *cobra.Command, filter flagFilter) clusterFlags {
	config := new(job.Defaults())
	table := jobfile.ClusterTable(config).Where(filter)
	cmd.Flags().SortFlags = false
	table.AddFlags(cmd.Flags())
	return clusterFlags{cmd, config, table}
}

func (f clusterFlags) readEnvironment() error { return f.table.ReadEnvironment(f.cmd.Flags()) }

// overrides lists the keys whose flags have been set so far.
func (f clusterFlags) overrides() (overrides []jobfile.Override) {
	for _, s := range f.table {
		if s.Key != "" && f.cmd.Flags().Changed(s.Flag) {
			overrides = append(overrides, jobfile.Override{Flag: "--" + s.Flag, Key: s.Key, Parsed: true})
		}
	}
	return overrides
}

// trainerFlags lists the trainer's settings that have a flag. Such a flag keeps its text, which is parsed as if after --set.
func trainerFlags() setting.Table {
	return setting.Of(new(train.Config)).Where(func(s setting.Setting) bool { return s.Flag != "" })
}

func isList(s setting.Setting) bool { return strings.HasPrefix(jobfile.Kind(s), "list") }

// addJobFlags gives its flags to a command that trains.
func addJobFlags(cmd *cobra.Command, filter flagFilter) clusterFlags {
	addTrainerFlags(cmd, trainerFlags())
	cmd.Flags().StringArray("set", nil, setUsage)
	return addClusterFlags(cmd, filter)
}

func addTrainerFlags(cmd *cobra.Command, flags setting.Table) {
	for _, s := range flags {
		// A command's own flag keeps its meaning. For muster deploy systemd, --user is an account, and data.user takes --set.
		if cmd.Flags().Lookup(s.Flag) != nil {
			continue
		}
		usage := s.Usage()
		if isList(s) {
			usage += "; may be repeated"
		} else if s.Default != nil {
			usage += fmt.Sprintf(" (default %v)", s.Default)
		}
		if _, isSwitch := s.To.(*bool); isSwitch {
			cmd.Flags().Bool(s.Flag, false, usage)
		} else {
			cmd.Flags().StringArray(s.Flag, nil, usage)
		}
		cmd.Flags().Lookup(s.Flag).Annotations = map[string][]string{setting.KeyAnnotation: {s.Key}}
	}
}

func repeated(cmd *cobra.Command, name string) []string {
	f := cmd.Flags().Lookup(name)
	if f == nil || !f.Changed {
		return nil
	}
	if list, ok := f.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{f.Value.String()}
}

// source reads the command line of a command that trains.
// It orders the overrides from the weakest: variables of the environment, --set, and then the other flags.
func (f clusterFlags) source(args []string) (src jobfile.Source, err error) {
	if len(args) > 0 {
		src.Path = args[0]
	}
	given := f.overrides()
	if err := f.readEnvironment(); err != nil {
		return src, err
	}
	sets, err := jobfile.Sets(repeated(f.cmd, "set"))
	if err != nil {
		return src, err
	}
	if err := f.refuseKeysOfOtherCommands(sets); err != nil {
		return src, err
	}
	for _, text := range repeated(f.cmd, "try") {
		o, err := jobfile.Try(text)
		if err != nil {
			return src, err
		}
		if slices.ContainsFunc(given, func(other jobfile.Override) bool { return other.Key == o.Key }) {
			return src, setting.Invalid("--try: %s is given twice: put all its values in one list", strings.TrimPrefix(o.Key, "sweep.try."))
		}
		given = append(given, o)
	}
	ofTrainer, err := trainerOverrides(f.cmd, trainerFlags())
	if err != nil {
		return src, err
	}
	src.Overrides, src.Flags = slices.Concat(f.overrides(), sets, given, ofTrainer), *f.config
	src.OneModel = f.cmd.Flags().Lookup("try") == nil
	return src, nil
}

// trainerOverrides reads those of the trainer's flags that were given.
func trainerOverrides(cmd *cobra.Command, flags setting.Table) (given []jobfile.Override, _ error) {
	for _, s := range flags {
		if f := cmd.Flags().Lookup(s.Flag); f == nil || f.Annotations[setting.KeyAnnotation] == nil {
			continue
		}
		values := repeated(cmd, s.Flag)
		if len(values) == 0 {
			continue
		}
		o, err := trainerOverride(s, values)
		if err != nil {
			return nil, err
		}
		given = append(given, o)
	}
	return given, nil
}

// trainerOverride joins the values that one of the trainer's flags was given.
func trainerOverride(s setting.Setting, values []string) (jobfile.Override, error) {
	o := jobfile.Override{Flag: "--" + s.Flag, Key: s.Key, Value: values[0]}
	switch other := slices.IndexFunc(values, func(value string) bool { return value != values[0] }); {
	case isList(s) && s.Path:
		o.Items = append([]string{}, slices.DeleteFunc(values, func(path string) bool { return path == "" })...)
	case isList(s):
		o.Value = strings.Join(values, ",")
	case other >= 0:
		return o, setting.Invalid("%s takes one value, and is given twice: as %.80q and as %.80q", o.Flag, o.Value, values[other])
	}
	return o, nil
}

// refuseKeysOfOtherCommands refuses --set of a key whose flag the command lacks, as the command could not obey it.
func (f clusterFlags) refuseKeysOfOtherCommands(sets []jobfile.Override) error {
	for _, s := range jobfile.Keys() {
		lacksFlag := s.Flag != "" && f.cmd.Flags().Lookup(s.Flag) == nil
		if lacksFlag && slices.ContainsFunc(sets, func(o jobfile.Override) bool { return o.Sets(s.Key) }) {
			return setting.Invalid("--set: %s is for a local cluster or for a node's own command line, so %s would ignore it",
				s.Key, f.cmd.CommandPath())
		}
	}
	return nil
}

// refuseRepeats has a command, and those below it, refuse a flag that is given twice with different values.
func refuseRepeats(cmd *cobra.Command) {
	setting.RefuseRepeats(cmd.Flags())
	setting.RefuseRepeats(cmd.PersistentFlags())
	for _, sub := range cmd.Commands() {
		refuseRepeats(sub)
	}
}
