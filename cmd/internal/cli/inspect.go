package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/train"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE...",
		Short: "Show how data would be read, and what each column holds; train nothing",
		Example: `  muster inspect clicks.csv --label clicked
  muster inspect s3://lake/clicks --label clicked --ignore session --json
  muster inspect 'logs/*.tsv.gz' --set data.header=false`,
		Args: arguments("FILE..."),
	}
	flags := trainerFlags().Where(jobfile.ReadsFiles)
	cmd.Flags().SortFlags = false
	addTrainerFlags(cmd, flags)
	cmd.Flags().StringArray("set", nil, "say how to read FILE, as `data.KEY=VALUE`; may be repeated")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given, err := trainerOverrides(cmd, flags)
		if err != nil {
			return err
		}
		options, err := jobfile.ReadingOptions(repeated(cmd, "set"), given...)
		if err != nil {
			return err
		}
		found, err := train.Inspect(cmd.Context(), train.Input{Paths: args, Options: options})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, found)
		}
		printInspection(console.New(cmd.OutOrStdout()), found, options.MaxBadRows)
		return nil
	}
	return cmd
}

func printInspection(out *console.Console, found *train.Inspection, maxBadRows int64) {
	for _, group := range found.Files {
		name := group.First
		if group.Count > 1 {
			name += " and " + console.Count(int64(group.Count-1)) + " more"
		}
		out.Line("%s: %s rows, %s", name, console.Count(group.Rows), group.Dialect)
	}
	if found.BadRows > maxBadRows {
		out.Line("bad rows: %s, at which a job stops unless data.max_bad_rows allows so many", console.Count(found.BadRows))
	} else if found.BadRows > 0 {
		out.Line("bad rows: %s, which a job skips", console.Count(found.BadRows))
	}
	for _, row := range found.FirstBadRows {
		out.Line("  %s", row)
	}
	labels := found.Labels
	if labels == nil {
		labels = []train.Label{{Name: found.Label, Task: found.Task, Classes: found.Classes}}
	}
	for _, label := range labels {
		out.Line("%s", describeTask(label))
	}
	if found.SparseFields > 0 {
		out.Line("sparse features with values, fields: %d", found.SparseFields)
	}
	out.Line("")
	rows := [][]string{{"column", "use", "missing", "distinct", "values", "notes"}}
	var sampled int64
	for _, c := range found.Columns {
		row := []string{shortened(c.Name), c.Use, "", "", describeValues(c), strings.Join(c.Notes, "; ")}
		if c.Sampled > 0 {
			row[2], row[3] = percent(c.Missing), console.Count(int64(c.Distinct))
		}
		rows = append(rows, row)
		sampled = max(sampled, int64(c.Sampled))
	}
	out.Table("", rows)
	if sampled > 0 && sampled < found.Rows {
		out.Line("")
		out.Line("the columns are summarised from a sample of %s rows", console.Count(sampled))
	}
}

func describeTask(found train.Label) string {
	label := "label " + shortened(found.Name) + ": " + found.Task
	switch found.Task {
	case "":
		return "no label; --label names the column to predict"
	case "retrieval":
		return "retrieval of " + shortened(found.Name) + ", where every row is a positive"
	case "binary":
		return fmt.Sprintf("%s, %q is positive and %q negative", label, shortened(found.Classes[1]), shortened(found.Classes[0]))
	case "multiclass":
		return fmt.Sprintf("%s, %s classes", label, console.Count(int64(len(found.Classes))))
	}
	return label
}

func describeValues(c train.InspectedColumn) string {
	if c.Range == nil {
		var values []string
		for _, v := range c.Commonest[:min(len(c.Commonest), 3)] {
			values = append(values, strconv.Quote(shortened(v.Value))+" "+percent(v.Share))
		}
		return strings.Join(values, ", ")
	}
	show := func(x float64) string { return strconv.FormatFloat(x, 'g', 7, 64) }
	if c.Use == "date" {
		show = func(x float64) string { return time.Unix(int64(x), 0).UTC().Format(time.DateOnly) }
	}
	return fmt.Sprintf("%s to %s, median %s", show(c.Range.Low), show(c.Range.High), show(c.Range.Median))
}

// percent keeps 0% and 100% for shares that are exactly so.
func percent(share float64) string {
	switch rounded := math.Round(100 * share); {
	case rounded == 0 && share > 0:
		return "<1%"
	case rounded == 100 && share < 1:
		return ">99%"
	default:
		return fmt.Sprint(rounded, "%")
	}
}

// shortened keeps one long name or value from widening the whole table.
func shortened(text string) string {
	const longest = 40
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return text
}
