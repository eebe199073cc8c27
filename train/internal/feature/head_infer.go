package feature

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// maxHeads is the most labels that one model predicts.
const maxHeads = 64

// splitTask takes apart an entry of data.labels, which is COLUMN or COLUMN=TASK.
func splitTask(entry string) (column string, task Task) {
	for _, task := range []Task{Binary, Multiclass, Regression} {
		if column, found := strings.CutSuffix(entry, "="+string(task)); found {
			return column, task
		}
	}
	return entry, ""
}

// LabelColumns returns the columns that data.label or data.labels names.
func (r Roles) LabelColumns() []string {
	if r.Label != "" {
		return []string{r.Label}
	}
	return r.headColumns()
}

// headColumns returns the columns of data.labels.
func (r Roles) headColumns() (columns []string) {
	for _, entry := range r.Labels {
		column, _ := splitTask(entry)
		columns = append(columns, column)
	}
	return columns
}

// CheckLabels checks what it can of data.labels without the data.
func (r Roles) CheckLabels() error {
	switch {
	case len(r.Labels) > 0 && r.Label != "":
		return source.BadOption("labels", "give either it or data.label")
	case len(r.Labels) > maxHeads:
		return source.BadOption("labels", fmt.Sprintf("at most %d columns, not %d", maxHeads, len(r.Labels)))
	}
	return nil
}

// assignHeads notes the columns of data.labels, which have their role already.
func (l *Learner) assignHeads(columns []string) error {
	for _, wanted := range l.roles.headColumns() {
		column, err := findColumn(columns, wanted)
		if err != nil {
			return source.BadOption("labels", err.Error())
		}
		// Metrics and predictions go by a label's name.
		if slices.ContainsFunc(l.headColumns, func(other int) bool { return columns[other] == columns[column] }) {
			return source.BadOption("labels", fmt.Sprintf("two of them are called %s", source.Quote(columns[column])))
		}
		l.headColumns = append(l.headColumns, column)
	}
	l.heads = newHeadCounts(len(l.headColumns))
	return nil
}

// headCounts counts the labels in each column of data.labels.
type headCounts []labelCounts

func newHeadCounts(heads int) (counts headCounts) {
	for range heads {
		counts = append(counts, newLabelCounts())
	}
	return counts
}

// digests returns a digest for each head, which has nothing but its labels.
func (c headCounts) digests() (digests []*Digest) {
	for _, counts := range c {
		digests = append(digests, (&findings{labels: counts}).digest(&sample{}))
	}
	return digests
}

func (c headCounts) merge(digests []*Digest) {
	for h := range c {
		c[h].merge(digests[h])
	}
}

// watchHeads counts a record's labels. One of several may be missing.
func (w *Watcher) watchHeads(r *source.Record) {
	for h, column := range w.learner.headColumns {
		cell := r.Cell(w.cells[column])
		if len(w.heads) == 1 || !labelMissing(cell, w.missing) {
			w.heads[h].add(cell, w.layout.Decimal, w.missing)
		}
	}
}

// forHead returns a learner that sees the same rows, and has one head for its only label.
func (l *Learner) forHead(head Head, h int) *Learner {
	only := *l
	only.enc, only.label, only.labels, only.headColumns = l.enc.only(head), head.Column, l.heads[h], nil
	return &only
}

// only returns as much of an encoding as it takes to read one head's labels.
func (e *Encoding) only(head Head) *Encoding {
	only := &Encoding{Columns: []Column{{Name: head.Name, Role: RoleLabel}}, Missing: e.Missing}
	only.setTarget(head)
	return only
}

func (e *Encoding) setTarget(head Head) {
	e.Task, e.Classes, e.Rest = head.Task, head.Classes, head.Rest
	e.TargetMean, e.TargetDeviation = head.TargetMean, head.TargetDeviation
}

// learnHeads is learnTask for data.labels. Each head gets the task that it would have as an only label.
func (l *Learner) learnHeads() error {
	heads := make([]Head, len(l.headColumns))
	for h, column := range l.headColumns {
		heads[h] = Head{Name: l.enc.Columns[column].Name, Column: column}
	}
	positives, err := l.positives(heads)
	if err != nil {
		return err
	}
	scores := 0
	for h, head := range heads {
		only := l.forHead(head, h)
		_, stated := splitTask(l.roles.Labels[h])
		task := cmp.Or(stated, Task(l.roles.Task))
		if positives[h] != "" && task != "" && task != Binary {
			const problem = "applies only to a binary task, and that of %s is %s"
			return source.BadOption("positive", fmt.Sprintf(problem, source.Show(head.Name), task))
		}
		only.roles.Task, only.roles.Positive = string(task), positives[h]
		if err := only.learnTask(); err != nil {
			if option, ok := errors.AsType[*source.OptionError](err); ok && option.Option == "label" {
				option.Option = "labels"
			}
			return err
		}
		if len(heads) == 1 {
			l.enc.Positives = only.enc.Positives
		}
		heads[h] = only.enc.Heads()[0]
		heads[h].Column, heads[h].FirstScore, heads[h].ConstantLoss = head.Column, scores, only.constantLoss()
		scores += heads[h].Outputs()
	}
	if len(heads) == 1 {
		l.enc.setTarget(heads[0])
	} else {
		l.enc.Task, l.enc.Labels = MultiLabel, heads
	}
	return nil
}

// constantLoss returns the [Head.ConstantLoss] of a learner's only label.
func (l *Learner) constantLoss() float64 {
	head := l.enc.Heads()[0]
	if head.Task == Regression {
		return head.TargetUnit() * head.TargetUnit()
	}
	labeller := newLabeller(l.enc, source.Point)
	counts := make([]float64, len(head.Classes))
	var rows, entropy float64
	for _, label := range l.labels.commonest() {
		if class, ok := labeller.class(label.key); ok {
			counts[int(class)] += float64(label.count)
			rows += float64(label.count)
		}
	}
	for _, count := range counts {
		if count > 0 {
			entropy -= float64(count / rows * math.Log(count/rows))
		}
	}
	// The rounding keeps the encoding the same on processors whose logarithms differ in the last bit.
	return float64(float32(cmp.Or(entropy, 1)))
}

// headsClean is labelsClean for data.labels.
func (l *Learner) headsClean() bool {
	for h, head := range l.enc.Heads() {
		if !l.forHead(head, h).labelsClean() {
			return false
		}
	}
	return true
}

// sampleHeads is sampleLabels for data.labels. Each label's series are scaled to count alike, and are 0 where it is missing.
func (l *Learner) sampleHeads() *sampledLabels {
	all := &sampledLabels{places: slices.Repeat([]int{-1}, len(l.sample.rows))}
	for h, head := range l.enc.Heads() {
		all.heads = append(all.heads, l.forHead(head, h).sampleLabels())
	}
	if len(all.heads) == 1 {
		return all.heads[0]
	}
	labelled := 0
	for row := range all.places {
		if slices.ContainsFunc(all.heads, func(own *sampledLabels) bool { return own.places[row] >= 0 }) {
			all.places[row] = labelled
			labelled++
		}
	}
	for _, own := range all.heads {
		for _, series := range own.series {
			mean, deviation, _ := moments(series)
			scaled := make([]float64, labelled)
			for row, place := range own.places {
				if place >= 0 && deviation > 0 {
					scaled[all.places[row]] = (series[place] - mean) / deviation / math.Sqrt(float64(len(own.series)))
				}
			}
			all.series = append(all.series, scaled)
		}
	}
	return all
}

// findLeakOfHeads returns how a column gives any one of several labels away.
func (s *sampledLabels) findLeakOfHeads(p *profile, v *verdict) Leak {
	for _, head := range s.heads {
		// The points of a profile are those of one label's rows.
		own := *p
		own.points = nil
		if leak := head.findLeak(&own, v); leak != "" {
			return leak
		}
	}
	return ""
}
