package cli

import (
	"cmp"
	"strings"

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
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		flags, err := trainerOverrides(cmd, groupFlag())
		if err != nil {
			return err
		}
		options, err := jobfile.ReadingOptions(repeated(cmd, "set"), flags...)
		if err != nil {
			return err
		}
		model, err := train.Load(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		defer model.Close()
		paths, release, err := takeStdin(cmd, args[1:])
		if err != nil {
			return err
		}
		defer release()
		note := func(line string) { console.New(cmd.ErrOrStderr()).Line("%s", line) }
		return score(model, train.Input{Paths: paths, Options: options, Note: note})
	}
	return cmd
}

// groupFlag is the trainer's flag --group, for a command that gives metrics.
func groupFlag() setting.Table {
	return trainerFlags().Where(func(s setting.Setting) bool { return s.Flag == "group" })
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "eval DIR FILE...",
		Short:   "Print a saved model's metrics on labelled data",
		Example: "  muster eval clicks later.csv\n  muster eval clicks later.csv --by country",
	}
	by := cmd.Flags().String("by", "", "also give the metrics for each value of this `COLUMN`")
	addTrainerFlags(cmd, groupFlag())
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return scoringCommand(cmd, func(model *train.Predictor, in train.Input) error {
		result, err := model.Evaluate(cmd.Context(), in, *by)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, result)
		}
		out := console.New(cmd.OutOrStdout())
		out.Line("%s rows: %s", console.Count(result.Rows), result.Metrics)
		for _, note := range result.Notes {
			out.Line("%s", note)
		}
		if result.BadRows > 0 {
			out.Line("%s bad rows were skipped", console.Count(result.BadRows))
		}
		if len(result.Slices) > 0 {
			rows := [][]string{{*by, "rows", "metrics"}}
			for _, s := range result.Slices {
				metrics := strings.TrimPrefix(strings.Join(append([]string{s.Metrics.String()}, s.Notes...), "; "), "; ")
				rows = append(rows, []string{cmp.Or(strings.TrimSpace(s.Value), "(missing)"), console.Count(s.Rows), metrics})
			}
			out.Line("")
			out.Table("", rows)
		}
		return nil
	})
}
