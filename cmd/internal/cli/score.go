package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/train"
)

// scoringCommand gives a command the arguments DIR FILE..., and calls score with what they name.
func scoringCommand(cmd *cobra.Command, score func(*train.Predictor, train.Input) error) *cobra.Command {
	cmd.Args = arguments("DIR", "FILE...")
	cmd.Flags().StringArray("set", nil, "say how to read FILE, as `data.KEY=VALUE`; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := jobfile.ReadingOptions(repeated(cmd, "set"))
		if err != nil {
			return err
		}
		model, err := train.Load(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		defer model.Close()
		note := func(line string) { console.New(cmd.ErrOrStderr()).Line("%s", line) }
		return score(model, train.Input{Paths: args[1:], Options: options, Note: note})
	}
	return cmd
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "eval DIR FILE...",
		Short:   "Print a saved model's metrics on labelled data",
		Example: "  muster eval clicks later.csv\n  muster eval clicks later.csv --by country",
	}
	by := cmd.Flags().String("by", "", "also give the metrics for each value of this `COLUMN`")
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
		if result.BadRows > 0 {
			out.Line("%s bad rows were skipped", console.Count(result.BadRows))
		}
		if len(result.Slices) > 0 {
			rows := [][]string{{*by, "rows", "metrics"}}
			for _, s := range result.Slices {
				rows = append(rows, []string{cmp.Or(strings.TrimSpace(s.Value), "(missing)"), console.Count(s.Rows), s.Metrics.String()})
			}
			out.Line("")
			out.Table("", rows)
		}
		return nil
	})
}
