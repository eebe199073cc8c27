package train

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/assess"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/report"
)

// reporter lays an evaluation out as a page.
type reporter struct {
	*Evaluation
	heads []feature.Head
	// drift has the lines on columns that differ from the training data.
	drift []string
}

func (e *evaluator) writeReport(w io.Writer, result *Evaluation) error {
	r := reporter{result, e.heads, e.drift}
	page := report.Page{Title: "Evaluation of " + e.model.dir, Facts: e.facts(result), Sections: []report.Section{r.headline()}}
	if c := result.Comparison; c != nil {
		page.Verdict = report.Cell{Text: c.Verdict, Tone: toneOf(c.Better)}
		page.Sections = append(page.Sections, r.comparison())
	}
	if len(result.Slices) > 0 {
		page.Sections = append(page.Sections, r.slices())
	}
	page.Sections = append(page.Sections, r.importance(whyNoImportance(e.model.description.Encoding)))
	if len(result.Columns) > 0 {
		page.Sections = append(page.Sections, r.columns())
	}
	return page.Write(w)
}

// facts says what was evaluated on what.
func (e *evaluator) facts(result *Evaluation) []report.Fact {
	kind := func(p *Predictor) string { return p.description.Network.Type }
	facts := []report.Fact{{Name: "This model", Value: e.model.dir, Remark: kind(e.model)}}
	if e.otherModel != nil {
		facts = append(facts, report.Fact{Name: "Other model", Value: e.otherModel.dir, Remark: kind(e.otherModel)})
	}
	size := counted(result.Rows) + " rows"
	if result.BadRows > 0 {
		size += ", without " + counted(result.BadRows) + " bad ones"
	}
	facts = append(facts, report.Fact{Name: "Data", Value: strings.Join(e.in.Paths, ", "), Remark: size})
	for h, head := range e.heads {
		remark := string(head.Task)
		if tally := e.all.this.Head(h); head.Task == feature.Binary && tally.Weight > 0 {
			remark += fmt.Sprintf("; the positive class is %s, in %.3g%% of the rows", head.Classes[1], 100*tally.Positive/tally.Weight)
		} else if head.Task == feature.Multiclass {
			remark += fmt.Sprintf(", with %d classes", len(head.Classes))
		}
		facts = append(facts, report.Fact{Name: "Label", Value: head.Name, Remark: remark})
	}
	if e.heads[0].Task == feature.Retrieval {
		facts = append(facts, report.Fact{Name: "Pairs left out", Value: cmp.Or(strings.Join(e.in.Exclude, ", "), "none")})
	}
	if group := e.in.Options.Group; group != "" {
		facts = append(facts, report.Fact{Name: "Grouped by", Value: group})
	}
	return facts
}

// counted writes a count with commas between its thousands.
func counted(n int64) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", counted(n/1000), n%1000)
}

func toneOf(better string) report.Tone {
	return map[string]report.Tone{ThisModel: report.Good, OtherModel: report.Bad, "": report.Quiet}[better]
}

// sentences makes notes, which are written for a terminal, fit for a page.
func sentences(notes []string) (all []string) {
	for _, note := range notes {
		all = append(all, strings.ToUpper(note[:1])+note[1:]+".")
	}
	return all
}

// titleOf names a head, if there are several.
func (r reporter) titleOf(head feature.Head) string {
	if len(r.heads) == 1 {
		return ""
	}
	return "Label " + head.Name
}

// metricsOf returns those of a head under their plain names.
func (r reporter) metricsOf(m Metrics, head feature.Head) Metrics {
	if len(r.heads) == 1 {
		return m
	}
	return m.Of(head.Name)
}

func (r reporter) headline() report.Section {
	section := report.Section{ID: "metrics", Title: "Metrics", Notes: sentences(r.Notes)}
	for _, head := range r.heads {
		part := report.Part{Title: r.titleOf(head)}
		metrics := r.metricsOf(r.Metrics, head)
		for _, name := range metrics.Names() {
			card := report.Fact{Name: MetricLabel(name), Value: fmt.Sprintf("%.4f", metrics[name])}
			if r.Comparison != nil {
				card.Remark = fmt.Sprintf("other: %.4f", r.metricsOf(r.Comparison.Other, head)[name])
			}
			part.Cards = append(part.Cards, card)
		}
		part.Charts = r.charts(head)
		section.Parts = append(section.Parts, part)
	}
	if r.Rows > curveRows && len(r.Curves) > 0 {
		section.Notes = append(section.Notes, "The metrics are of all rows, and the curves of a random sample.")
	}
	return section
}

func (r reporter) charts(head feature.Head) []report.Chart {
	roc := report.Chart{Title: "ROC", X: "false positive rate", Y: "true positive rate"}
	calibration := report.Chart{Title: "Calibration, by tenths of the rows", X: "predicted probability", Y: "observed rate", Dots: true}
	switch head.Task {
	case feature.Multiclass:
		roc.Title = "ROC of the commonest classes, each against the rest"
		calibration.X, calibration.Y = "probability of the likeliest class", "share that is right"
	case feature.Regression:
		calibration.X, calibration.Y = "mean prediction", "mean label"
	}
	for _, c := range r.Curves {
		if c.Label != head.Name || c.Class != "" && c.Model == OtherModel {
			continue
		}
		curve := report.Curve{Name: c.Class}
		if c.Class == "" && r.Comparison != nil {
			curve.Name = c.Model + " model"
		}
		for _, p := range c.Points {
			curve.Points = append(curve.Points, assess.Point{X: p[0], Y: p[1]})
		}
		if c.Kind == rocCurve {
			roc.Curves = append(roc.Curves, curve)
		} else {
			calibration.Curves = append(calibration.Curves, curve)
		}
	}
	return slices.DeleteFunc([]report.Chart{roc, calibration}, func(c report.Chart) bool { return len(c.Curves) == 0 })
}
