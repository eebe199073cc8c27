package train

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/train/internal/report"
)

const (
	// tableRows is the number of rows that a table of a report shows. It has room for every range of a column, and for its gaps.
	tableRows = 40
	noFigure  = "–"
)

// shown returns the first rows of a table, and a note on any others.
func shown[T any](rows []T, which string) ([]T, []string) {
	if len(rows) <= tableRows {
		return rows, nil
	}
	note := fmt.Sprintf("These are %d of %s, %s. The JSON output has all.", tableRows, counted(int64(len(rows))), which)
	return rows[:tableRows], []string{note}
}

// bounds returns the interval's ends, or twice the value if it has none.
func (i Interval) bounds() (low, high float64) {
	return *cmp.Or(i.Low, &i.Value), *cmp.Or(i.High, &i.Value)
}

func (r reporter) comparison() report.Section {
	c := r.Comparison
	table := report.Table{Header: []string{"metric", "this model", "other model", "difference", "95% interval", "this model is", ""}}
	for _, name := range r.MetricNames() {
		d := c.Differences[name]
		low, high := d.bounds()
		interval, outcome := noFigure, noFigure
		if d.Low != nil {
			interval, outcome = fmt.Sprintf("%+.4f to %+.4f", low, high), d.Outcome()
		}
		// The metrics have different units, so each has its own scale, with zero in the middle.
		var scale report.Scale
		scale.Include(low, high, -low, -high)
		tone := toneOf(d.Better)
		table.Rows = append(table.Rows, []report.Cell{
			{Text: MetricLabel(name)},
			{Text: fmt.Sprintf("%.4f", r.Metrics[name])},
			{Text: fmt.Sprintf("%.4f", c.Other[name])},
			{Text: fmt.Sprintf("%+.4f", d.Value)},
			{Text: interval},
			{Text: outcome, Tone: tone},
			{Bar: scale.Bar(d.Value, low, high), Tone: tone},
		})
	}
	notes := append(sentences(c.Notes), "An interval covers the luck of the data, not that of training: another seed gives another model.")
	return report.Section{ID: "comparison", Title: "Comparison", Parts: []report.Part{{Table: table}}, Notes: notes}
}

func (r reporter) slices() report.Section {
	section := report.Section{ID: "slices", Title: "Slices"}
	for _, column := range r.SlicesByColumn() {
		for _, head := range r.heads {
			section.Parts = append(section.Parts, r.slicesOf(column, head))
		}
	}
	if r.Comparison != nil {
		section.Notes = append(section.Notes, "The small figures are this model's minus the other's. They have no interval.")
	}
	if slices.ContainsFunc(r.Slices, func(s Slice) bool { return len(s.Metrics) < len(r.Metrics) }) {
		section.Notes = append(section.Notes, "A dash is a metric that the slice leaves undefined, as a single class does the AUC.")
	}
	return section
}

// slicesOf shows one label's metrics in the slices of one column.
func (r reporter) slicesOf(all []Slice, head feature.Head) report.Part {
	part := report.Part{Title: "By " + all[0].Column}
	if len(r.heads) > 1 {
		part.Title += ", for the label " + head.Name
	}
	overall := r.metricsOf(r.Metrics, head)
	deciding := decidingMetrics([]feature.Head{head}, head, overall)
	if len(deciding) == 0 {
		return part
	}
	lead := deciding[0]
	part.Table.Header = []string{all[0].Column, "rows"}
	for _, name := range overall.Names() {
		part.Table.Header = append(part.Table.Header, MetricLabel(name))
	}
	part.Table.Header = append(part.Table.Header, MetricLabel(lead)+" against all rows")
	all, part.Notes = shown(all, "the largest")
	// The scale has a least width, so that slices which hardly differ do not get long bars.
	var scale report.Scale
	scale.Include(-overall[lead]/20, overall[lead]/20)
	for _, s := range all {
		if value, ok := r.metricsOf(s.Metrics, head)[lead]; ok {
			scale.Include(value-overall[lead], overall[lead]-value)
		}
	}
	for _, s := range all {
		these, others := r.metricsOf(s.Metrics, head), r.metricsOf(s.Other, head)
		row := []report.Cell{{Text: cmp.Or(strings.TrimSpace(s.Value), "(missing)")}, {Text: counted(s.Rows)}}
		for _, name := range overall.Names() {
			cell := report.Cell{Text: noFigure}
			if value, ok := these[name]; ok {
				cell.Text = fmt.Sprintf("%.4f", value)
			}
			if other, ok := others[name]; ok && slices.Contains(deciding, name) {
				cell.Detail = fmt.Sprintf("%+.4f", these[name]-other)
			}
			row = append(row, cell)
		}
		var bar report.Cell
		if value, ok := these[lead]; ok {
			bar.Bar = scale.Bar(value-overall[lead], 0, 0)
		}
		part.Table.Rows = append(part.Table.Rows, append(row, bar))
	}
	return part
}

func (r reporter) importance(whyNone string) report.Section {
	section := report.Section{ID: "importance", Title: "Importance of the columns"}
	if r.Importance == nil {
		section.Notes = []string{"There is none, because " + whyNone + "."}
		return section
	}
	for _, head := range r.heads {
		section.Parts = append(section.Parts, r.importanceFor(head))
	}
	section.Notes = []string{
		fmt.Sprintf("How much worse this model does when a column's values are shuffled among %s rows, with 95%% intervals. "+
			"Grey is within chance. Columns that say the same thing cover for each other, so each may look less important than it is.",
			counted(r.Importance.Rows)),
	}
	return section
}

func (r reporter) importanceFor(head feature.Head) report.Part {
	loss := metricName(lossName([]feature.Head{head}), r.heads, head)
	names := []string{loss}
	switch head.Task {
	case feature.Binary:
		names = append(names, metricName("auc", r.heads, head))
	case feature.Multiclass:
		names = append(names, metricName("accuracy", r.heads, head))
	}
	part := report.Part{Title: r.titleOf(head), Table: report.Table{Header: []string{"column"}}}
	columns := slices.Clone(r.Importance.Columns)
	sortImportance(columns, loss)
	columns, part.Notes = shown(columns, "the most important")
	for _, c := range columns {
		part.Table.Rows = append(part.Table.Rows, []report.Cell{{Text: c.Name}})
	}
	for _, name := range names {
		if !slices.ContainsFunc(columns, func(c ColumnImportance) bool { return c.Worsening[name] != Interval{} }) {
			continue
		}
		plain, _ := metric.SplitName(name)
		part.Table.Header = append(part.Table.Header, WorseningLabel(plain), "")
		var scale report.Scale
		for _, c := range columns {
			scale.Include(c.Worsening[name].bounds())
		}
		for i, c := range columns {
			w := c.Worsening[name]
			low, high := w.bounds()
			figure := report.Cell{Text: fmt.Sprintf("%.4f", w.Value)}
			if w.Low != nil {
				figure.Detail = fmt.Sprintf("± %.4f", high-w.Value)
			}
			if !w.excludesZero() {
				figure.Tone = report.Quiet
			}
			part.Table.Rows[i] = append(part.Table.Rows[i], figure, report.Cell{Bar: scale.Bar(w.Value, low, high), Tone: figure.Tone})
		}
	}
	return part
}

// columns shows how the data differs from the training data.
func (r reporter) columns() report.Section {
	share := func(x *float64) report.Cell {
		if x == nil {
			return report.Cell{Text: noFigure, Tone: report.Quiet}
		}
		return report.Cell{Text: fmt.Sprintf("%.1f%%", 100**x)}
	}
	columns := slices.Clone(r.Columns)
	slices.SortStableFunc(columns, func(a, b ColumnReport) int { return cmp.Compare(b.drift(), a.drift()) })
	var part report.Part
	columns, part.Notes = shown(columns, "those that differ most")
	part.Table.Header = []string{"column", "missing", "missing in training", "unseen", "unseen expected", "out of range"}
	for _, c := range columns {
		row := []report.Cell{{Text: c.Name}}
		for _, x := range []*float64{&c.Missing, &c.TrainingMissing, c.Unseen, c.TrainingUnseen, c.OutOfRange} {
			row = append(row, share(x))
		}
		part.Table.Rows = append(part.Table.Rows, row)
	}
	findings := report.Part{Notes: sentences(r.drift)}
	if len(r.drift) == 0 {
		findings.Notes = []string{"No column stands out in its missing, unseen or out-of-range values."}
	}
	return report.Section{
		ID: "drift", Title: "Drift from the training data", Parts: []report.Part{findings, part},
		Notes: []string{"The model has no weights for an unseen value. " +
			"The expected share is that of the training data's values that came once. The shares are of up to 2,048 rows of each file."},
	}
}

// drift returns the largest share by which a column differs from the training data.
func (c ColumnReport) drift() float64 {
	orZero := func(x *float64) float64 { return *cmp.Or(x, new(0.0)) }
	return max(c.Missing-c.TrainingMissing, c.TrainingMissing-c.Missing, orZero(c.Unseen)-orZero(c.TrainingUnseen), orZero(c.OutOfRange))
}
