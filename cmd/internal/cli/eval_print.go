package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/train"
)

// printEvaluation shows the importance only if it was asked for, as a report computes it too.
func printEvaluation(out *console.Console, result *train.Evaluation, withImportance bool) {
	if len(result.Labels) > 0 {
		printLabels(out, result)
	} else {
		out.Line("%s rows: %s", console.Count(result.Rows), result.Metrics)
	}
	for _, note := range result.Notes {
		out.Line("%s", note)
	}
	if result.BadRows > 0 {
		out.Line("%s bad rows were skipped", console.Count(result.BadRows))
	}
	for _, column := range result.SlicesByColumn() {
		if len(result.Labels) == 0 {
			printSlices(out, column)
		}
		for _, label := range result.Labels {
			printSlicesOfLabel(out, column, label, result.Metrics.Of(label).Names())
		}
	}
	if withImportance {
		printImportance(out, result)
	}
	if result.Comparison != nil {
		printComparison(out, result)
	}
}

// printLabels gives each of several labels a line.
func printLabels(out *console.Console, result *train.Evaluation) {
	out.Line("%s rows", console.Count(result.Rows))
	for _, label := range result.Labels {
		if metrics := result.Metrics.Of(label); len(metrics) > 0 {
			out.Line("label %s: %s", label, metrics)
		}
	}
}

// printSlicesOfLabel has a column for each of the named metrics, and a dash where a slice leaves one undefined.
func printSlicesOfLabel(out *console.Console, column []train.Slice, label string, names []string) {
	header := []string{column[0].Column, "rows"}
	for _, name := range names {
		header = append(header, train.MetricLabel(name))
	}
	rows := [][]string{header}
	addRow := func(metrics train.Metrics, row ...string) {
		for _, name := range names {
			cell := "-"
			if value, ok := metrics[name]; ok {
				cell = fmt.Sprintf("%.4f", value)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	for _, s := range column {
		addRow(s.Metrics.Of(label), cmp.Or(strings.TrimSpace(s.Value), "(missing)"), console.Count(s.Rows))
		if len(s.Other) > 0 {
			addRow(s.Other.Of(label), "  other model", "")
		}
	}
	out.Line("")
	out.Line("label %s", label)
	out.Table("", rows)
}

func printSlices(out *console.Console, column []train.Slice) {
	rows := [][]string{{column[0].Column, "rows", "metrics"}}
	for _, s := range column {
		metrics := strings.TrimPrefix(strings.Join(append([]string{s.Metrics.String()}, s.Notes...), "; "), "; ")
		rows = append(rows, []string{cmp.Or(strings.TrimSpace(s.Value), "(missing)"), console.Count(s.Rows), metrics})
		if len(s.Other) > 0 {
			rows = append(rows, []string{"  other model", "", s.Other.String()})
		}
	}
	out.Line("")
	out.Table("", rows)
}

// importanceTable has a column for each of the metrics that were measured. The suffix completes their names if there are several labels.
func importanceTable(importance *train.Importance, metrics train.Metrics, suffix string) [][]string {
	rows := [][]string{{"column"}}
	for i, column := range importance.Columns {
		row := []string{column.Name}
		for _, name := range metrics.Names() {
			worsening, ok := column.Worsening[name+suffix]
			if !ok {
				continue
			}
			if i == 0 {
				rows[0] = append(rows[0], train.WorseningLabel(name))
			}
			cell := fmt.Sprintf("%7.4f", worsening.Value)
			if worsening.High != nil {
				cell += fmt.Sprintf(" ± %.4f", *worsening.High-worsening.Value)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return rows
}

func printImportance(out *console.Console, result *train.Evaluation) {
	importance := result.Importance
	out.Line("")
	out.Line("Importance: each column shuffled among %s rows, with 95%% intervals", console.Count(importance.Rows))
	if len(result.Labels) == 0 {
		out.Table("", importanceTable(importance, result.Metrics, ""))
	}
	for _, label := range result.Labels {
		out.Line("")
		out.Line("label %s", label)
		out.Table("", importanceTable(importance, result.Metrics.Of(label), ":"+label))
	}
	isScreened := func(c train.ColumnImportance) bool { return c.Rows < importance.Rows }
	if i := slices.IndexFunc(importance.Columns, isScreened); i >= 0 {
		out.Line("the columns after the first %d mattered less on %s rows, so their figures are of only those rows",
			i, console.Count(importance.Columns[i].Rows))
	}
}

func printComparison(out *console.Console, result *train.Evaluation) {
	c, metrics := result.Comparison, result.Metrics
	rows := [][]string{{"metric", "this model", "other model", "difference", "95% interval", "this model is"}}
	for _, name := range result.MetricNames() {
		d := c.Differences[name]
		row := []string{
			train.MetricLabel(name), fmt.Sprintf("%.4f", metrics[name]), fmt.Sprintf("%.4f", c.Other[name]), fmt.Sprintf("%+.4f", d.Value),
		}
		if d.Low != nil {
			row = append(row, fmt.Sprintf("%+.4f to %+.4f", *d.Low, *d.High), d.Outcome())
		}
		rows = append(rows, row)
	}
	out.Line("")
	out.Table("", rows)
	for _, note := range c.Notes {
		out.Line("%s", note)
	}
	out.Line("")
	out.Line("%s", c.Verdict)
}
