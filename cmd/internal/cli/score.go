package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train"
)

// scoringCommand gives a command the arguments DIR FILE..., and calls score with what they name.
func scoringCommand(cmd *cobra.Command, score func(*train.Predictor, train.Input) error) *cobra.Command {
	cmd.Args = modelAndFiles
	cmd.Flags().StringArray("set", nil, "say how to read FILE, as `data.KEY=VALUE`; may be repeated")
	addVersionFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkExcludePlace(cmd, args); err != nil {
			return err
		}
		options, err := scoringOptions(cmd)
		if err != nil {
			return err
		}
		model, err := loadModel(cmd.Context(), cmd, args[0])
		if err != nil {
			return err
		}
		defer model.Close()
		paths, release, err := takeStdin(cmd, args[1:])
		if err != nil {
			return err
		}
		// A copy that cannot be removed only takes room under TMPDIR.
		defer func() { _ = release() }()
		note := func(line string) { console.New(cmd.ErrOrStderr()).Line("%s", line) }
		if err := score(model, train.Input{Paths: paths, Options: options, Note: note}); err != nil {
			return err
		}
		// This comes last, so that a refusal stays one line.
		if number, _ := model.Version(); number > 0 {
			note(fmt.Sprintf("the model is version %d", number))
		}
		return nil
	}
	return cmd
}

func addVersionFlag(cmd *cobra.Command) {
	cmd.Flags().Int64("version", 0, "of a job that follows a stream, use version `N` in place of the latest")
}

// loadModel opens the model in dir, or the version of it that the command names.
func loadModel(ctx context.Context, cmd *cobra.Command, dir string) (*train.Predictor, error) {
	version, err := cmd.Flags().GetInt64("version")
	if err != nil {
		return nil, err
	}
	if version < 1 && cmd.Flags().Changed("version") {
		return nil, setting.Invalid("--version: versions count from 1, so there is no version %d", version)
	}
	model, err := train.LoadVersion(ctx, dir, version)
	if err != nil {
		return nil, err
	}
	if number, passedOver := model.Version(); passedOver != nil {
		console.New(cmd.ErrOrStderr()).Line("warning: version %d is the latest that can be opened: %v", number, passedOver)
	}
	return model, nil
}

// scoringOptions returns what the flags of a command that uses a saved model say about its files.
func scoringOptions(cmd *cobra.Command) (train.DataOptions, error) {
	flags, err := trainerOverrides(cmd, groupFlag())
	if err != nil {
		return train.DataOptions{}, err
	}
	options, err := jobfile.ReadingOptions(repeated(cmd, "set"), flags...)
	if err != nil {
		return options, err
	}
	for _, stated := range [][2]string{{"data.time", options.Time}, {"data.group", options.Group}} {
		if key := stated[0]; stated[1] != "" && !takesKey(cmd, key) {
			return options, setting.Invalid("--set: %s would have no effect in %s", key, cmd.CommandPath())
		}
	}
	return options, nil
}

// takesKey reports whether a key that says how files are read has an effect in a command.
// The hold-out's time and the metrics' group have one only where they also have a flag.
func takesKey(cmd *cobra.Command, key string) bool {
	flag, special := map[string]string{"data.time": "time", "data.group": "group"}[key]
	return !special || cmd.Flags().Lookup(flag) != nil
}

// groupFlag is the trainer's flag --group, for a command that gives metrics.
func groupFlag() setting.Table {
	return trainerFlags().Where(func(s setting.Setting) bool { return s.Flag == "group" })
}
