package metric

import (
	"cmp"
	"strings"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// JointLoss names the one metric that is of all the heads together.
const JointLoss = "loss"

// Name returns what a metric of one of several labels is called.
func Name(metric, label string) string { return metric + ":" + label }

// SplitName undoes [Name]. The label is empty for the metric of an only head.
func SplitName(name string) (metric, label string) {
	metric, label, _ = strings.Cut(name, ":")
	return metric, label
}

// Tallies holds a tally for each head of a model. The zero value is empty.
type Tallies struct {
	// Rows includes those that lack some labels.
	Rows  int64
	Heads []Tally
	// GroupRows takes the place of the constant of that name, unless it is 0. The heads share it.
	GroupRows int
}

// Head returns the tally of a head.
func (t *Tallies) Head(head int) *Tally {
	for len(t.Heads) <= head {
		t.Heads = append(t.Heads, Tally{})
	}
	return &t.Heads[head]
}

// Add counts row i of a scored batch, for each head that it has a label for.
func (t *Tallies) Add(heads []feature.Head, rows *feature.Rows, scores []float32, i int) {
	t.Rows++
	row := scores[i*(len(scores)/rows.Len()):]
	for h := range heads {
		label := rows.Label(i, h)
		if feature.Missing(label) {
			continue
		}
		t.addHead(heads, h, heads[h].Scores(row), label, rows.Weight(i), rows.Groups[min(i, len(rows.Groups)):])
	}
}

// addHead counts a row for one head. The first of the groups is the row's, unless there are none.
func (t *Tallies) addHead(heads []feature.Head, h int, scores []float32, label float32, weight float64, groups []uint64) {
	tally := t.Head(h)
	tally.Ranking.Limit = min(maxBins, sharedBins/len(heads))
	tally.Add(heads[h].Task, scores, label, weight)
	if len(groups) > 0 && heads[h].Task == feature.Binary {
		tally.Groups.Limit = max(cmp.Or(t.GroupRows, GroupRows)/len(heads), fewestGroupRows)
		tally.Groups.Add(groups[0], scores[0], label == 1, weight)
	}
}

// Merge adds the rows of other tallies.
func (t *Tallies) Merge(other *Tallies) {
	t.Rows += other.Rows
	for h := range other.Heads {
		t.Head(h).Merge(&other.Heads[h])
	}
}

// Compact makes tallies that are about to be sent no larger than their limits.
func (t *Tallies) Compact() {
	for h := range t.Heads {
		t.Heads[h].compact()
	}
}

// Weightless reports whether no row with a label weighs anything.
func (t *Tallies) Weightless() bool {
	for h := range t.Heads {
		if t.Heads[h].Weight > 0 {
			return false
		}
	}
	return true
}

// Loss returns what epochs and trials are compared by. With several heads it is the mean of their losses, each as a share of a constant
// guess's, so that neither a label's units nor its rarity decide how much it counts.
func (t *Tallies) Loss(heads []feature.Head) float64 {
	if len(heads) == 1 {
		return t.Head(0).MeanLoss(heads[0].Task)
	}
	var sum, counted float64
	for h, head := range heads {
		if tally := t.Head(h); tally.Weight > 0 {
			sum += tally.Loss / tally.Weight / head.ConstantLoss
			counted++
		}
	}
	return sum / max(counted, 1)
}

// Metrics returns the metrics of every head.
func (t *Tallies) Metrics(heads []feature.Head) map[string]float64 {
	if len(heads) == 1 {
		return t.Head(0).Metrics(heads[0].Task)
	}
	all := map[string]float64{}
	for h, head := range heads {
		for metric, value := range t.Head(h).Metrics(head.Task) {
			all[Name(metric, head.Name)] = value
		}
	}
	if !t.Weightless() {
		all[JointLoss] = t.Loss(heads)
	}
	return all
}

// Notes returns the [Tally.Notes] of every head.
func (t *Tallies) Notes(heads []feature.Head) (notes []string) {
	for h, head := range heads {
		for _, note := range t.Head(h).Notes(head.Task) {
			if len(heads) > 1 {
				note = "label " + source.Show(head.Name) + ": " + note
			}
			notes = append(notes, note)
		}
	}
	return notes
}
