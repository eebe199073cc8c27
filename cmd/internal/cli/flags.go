package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/discovery"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
)

// keyFlag is a flag that stands for a key of the job file. The job file's reader checks its value.
type keyFlag struct {
	name, key, usage string
	// repeat says what it means to give the flag again.
	repeat int
}

const (
	mustAgree = iota
	addsPath
	addsColumns
)

var trainerFlags = []keyFlag{
	{"train", "data.train", "the training data: a `FILE`, glob or folder; may be repeated", addsPath},
	{"test", "data.test", "a `FILE`, glob or folder that the finished model is scored on", addsPath},
	{"validation", "data.validation", "a `FILE`, glob or folder for early stopping, in place of held-out rows", addsPath},
	{"label", "data.label", "the `COLUMN` to predict, by name or by number from 1", mustAgree},
	{"ignore", "data.ignore", "`COLUMNS` to leave out, with commas between", addsColumns},
	{"categorical", "data.categorical", "`COLUMNS` to read as categories, whatever they hold", addsColumns},
	{"task", "data.task", "the `TASK`: binary, multiclass or regression (default by the labels)", mustAgree},
	{"model", "model.type", "the `MODEL`: linear, fm, mf, mlp or deepfm (default by the data)", mustAgree},
	{"epochs", "train.epochs", "apply every row exactly `N` times (default until held-out rows stop improving)", mustAgree},
	{"mode", "train.mode", "the `MODE`: async, or sync for a model that is the same to the byte (default async)", mustAgree},
	{"init-from", "train.init_from", "go on from the model in `DIR`", mustAgree},
}

const (
	setUsage = "set any key of the job file, as `KEY=VALUE`; may be repeated"
	// The flags of job.Config that each kind of command has.
	sharedFlags = "out seed ps replicas checkpoint-every listen lost-after join-timeout grace restart-exit-code kernels wire log-level " +
		accessFlags + " dashboard dashboard-token-file"
	accessFlags = "log-format advertise secret-file tls-cert tls-key tls-ca insecure http pprof"
	localFlags  = sharedFlags + " workers slots cache-bytes max-restarts node-label role join sockets"
)

// addClusterFlags gives a command the named flags of job.Config, and returns what they set.
func addClusterFlags(cmd *cobra.Command, names string) *job.Config {
	config, all := job.Defaults(), pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(all)
	for _, name := range []string{"out", "seed"} {
		all.Lookup(name).Annotations = map[string][]string{"key": {name}}
	}
	cmd.Flags().SortFlags = false
	for name := range strings.FieldsSeq(names) {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
	return &config
}

// readEnvironment lets variables stand for the named flags.
func readEnvironment(cmd *cobra.Command, names string) error {
	if err := discovery.FillFlags(cmd.Flags(), strings.Fields(names)); err != nil {
		return setting.Invalid("%v", err)
	}
	return nil
}

// jobFlags is the command line of a command that trains.
type jobFlags struct {
	cmd     *cobra.Command
	names   string
	cluster *job.Config
}

func addJobFlags(cmd *cobra.Command, names string) jobFlags {
	for _, f := range trainerFlags {
		cmd.Flags().StringArray(f.name, nil, f.usage)
	}
	cmd.Flags().StringArray("set", nil, setUsage)
	return jobFlags{cmd, names, addClusterFlags(cmd, names)}
}

func repeated(cmd *cobra.Command, name string) []string {
	if f := cmd.Flags().Lookup(name); f != nil {
		return f.Value.(pflag.SliceValue).GetSlice()
	}
	return nil
}

// source orders the overrides from the weakest: variables of the environment, --set, and then the other flags.
func (f jobFlags) source(args []string) (src jobfile.Source, err error) {
	if len(args) > 0 {
		src.Path = args[0]
	}
	given := f.clusterOverrides()
	if err := readEnvironment(f.cmd, f.names); err != nil {
		return src, err
	}
	src.Overrides = f.clusterOverrides()
	sets, err := jobfile.Sets(repeated(f.cmd, "set"))
	if err != nil {
		return src, err
	}
	if err := f.refuseKeysOfOtherCommands(sets); err != nil {
		return src, err
	}
	src.Overrides = append(src.Overrides, sets...)
	src.OneModel = f.cmd.Flags().Lookup("try") == nil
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
	for _, flag := range trainerFlags {
		values := repeated(f.cmd, flag.name)
		if len(values) == 0 {
			continue
		}
		o, err := flag.override(values)
		if err != nil {
			return src, err
		}
		given = append(given, o)
	}
	src.Overrides = append(src.Overrides, given...)
	return src, nil
}

// refuseKeysOfOtherCommands keeps --set from going round a flag that the command lacks, as it could not obey it.
func (f jobFlags) refuseKeysOfOtherCommands(sets []jobfile.Override) (err error) {
	config, all := job.Defaults(), pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(all)
	all.VisitAll(func(flag *pflag.Flag) {
		key := keyOf(flag)
		isSet := slices.ContainsFunc(sets, func(o jobfile.Override) bool { return o.Sets(key) })
		if isSet && f.cmd.Flags().Lookup(flag.Name) == nil {
			err = setting.Invalid("--set: %s is for a local cluster or for a node's own command line, so %s would ignore it",
				key, f.cmd.CommandPath())
		}
	})
	return err
}

// refuseRepeats has a command, and those below it, refuse a flag that is given twice with different values.
func refuseRepeats(cmd *cobra.Command) {
	setting.RefuseRepeats(cmd.Flags())
	setting.RefuseRepeats(cmd.PersistentFlags())
	for _, sub := range cmd.Commands() {
		refuseRepeats(sub)
	}
}

func (f jobFlags) clusterOverrides() (overrides []jobfile.Override) {
	f.cmd.Flags().Visit(func(flag *pflag.Flag) {
		for _, key := range flag.Annotations["key"] {
			overrides = append(overrides, jobfile.Override{Flag: "--" + flag.Name, Key: key, Value: flag.Value.String()})
		}
	})
	return overrides
}

func (f keyFlag) override(values []string) (jobfile.Override, error) {
	o := jobfile.Override{Flag: "--" + f.name, Key: f.key, Value: values[0]}
	switch f.repeat {
	case addsPath:
		o.Items = append([]string{}, slices.DeleteFunc(values, func(path string) bool { return path == "" })...)
	case addsColumns:
		o.Value = strings.Join(values, ",")
	case mustAgree:
		if other := slices.IndexFunc(values, func(value string) bool { return value != o.Value }); other >= 0 {
			return o, setting.Invalid("%s takes one value, and is given twice: as %.80q and as %.80q", o.Flag, o.Value, values[other])
		}
	}
	return o, nil
}
