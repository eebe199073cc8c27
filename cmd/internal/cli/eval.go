package cli

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train"
)

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval DIR FILE...",
		Short: "Print a saved model's metrics on labelled data",
		Example: "  muster eval clicks later.csv\n" +
			"  muster eval clicks later.csv --by country,price --by-range age --importance\n" +
			"  muster eval clicks later.csv --group user_id --compare old-clicks --report review.html",
	}
	var options train.EvalOptions
	flags := cmd.Flags()
	flags.StringVar(&options.Label, "label", "", "of a model with several labels, judge only this `COLUMN`; the files need no other")
	flags.StringArrayVar(&options.By, "by", nil, "also give the metrics for each value or range of these `COLUMNS`; may be repeated")
	flags.BoolVar(&options.EachValue, "each-value", false, "with --by, do not join measurements and dates into ranges")
	flags.StringArrayVar(&options.Ranges, "by-range", nil, "like --by, but always join the numbers or dates of these `COLUMNS` into ranges")
	flags.BoolVar(&options.Importance, "importance", false, "say how much worse the model does with each column shuffled")
	other := flags.String("compare", "", "compare with the model in `DIR` on the same rows, with 95% intervals")
	report := flags.String("report", "", "also write a page with curves, slices, importance and drift to `FILE.html`")
	exclude := addExcludeFlag(cmd)
	asJSON := flags.Bool("json", false, "print JSON")
	addTrainerFlags(cmd, groupFlag())
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case options.EachValue && len(options.By) == 0:
			return setting.Invalid("--each-value has no effect without --by")
		case flags.Changed("compare") && *other == "":
			return setting.Invalid("--compare needs the folder of a model")
		case flags.Changed("label") && options.Label == "":
			return setting.Invalid("--label needs the name of one of the model's labels")
		case flags.Changed("report"):
			return checkReportName(*report)
		}
		return nil
	}
	return scoringCommand(cmd, func(model *train.Predictor, in train.Input) (err error) {
		in.Exclude = *exclude
		if *other != "" {
			if options.Compare, err = train.Load(cmd.Context(), *other); err != nil {
				return err
			}
			defer options.Compare.Close()
		}
		var page bytes.Buffer
		if *report != "" {
			if err := checkOutput(cmd, "--report", *report, slices.Concat(in.Paths, in.Exclude)); err != nil {
				return err
			}
			options.Report = &page
		}
		result, err := model.EvaluateWith(cmd.Context(), in, options)
		if err != nil {
			return err
		}
		// The page comes first, so that it is written even if the output goes to a pipe that closes early.
		var unwritten error
		if *report != "" {
			unwritten = writeWhole(cmd.Context(), *report, func(_ context.Context, w io.Writer) error {
				_, err := w.Write(page.Bytes())
				return err
			})
		}
		if *asJSON {
			err = printJSON(cmd, result)
		} else {
			printEvaluation(console.New(cmd.OutOrStdout()), result, options.Importance)
		}
		return cmp.Or(unwritten, err)
	})
}

// checkReportName insists on the extension, so that a slip such as --report later.csv cannot replace data.
func checkReportName(location string) error {
	if err := storage.Check(location); err != nil {
		return setting.Invalid("--report: %v", err)
	}
	if !slices.Contains([]string{".html", ".htm"}, extensionOf(location)) {
		return setting.Invalid("--report: the name must end in .html, and %q does not", location)
	}
	return nil
}
