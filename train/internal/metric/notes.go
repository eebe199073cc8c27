package metric

import (
	"fmt"

	"github.com/muster/muster/train/internal/feature"
)

// Notes says why any metric that suits the task is missing from [Tally.Metrics], and which of them leave rows out.
func (t *Tally) Notes(task feature.Task) (notes []string) {
	switch {
	case t.Rows == 0:
		return []string{"no metrics, because no row has a label"}
	case t.Weight == 0:
		return []string{"no metrics, because every row has the weight 0"}
	case task != feature.Binary:
		return nil
	}
	row := "row"
	if t.Weightless > 0 {
		row = "row that weighs more than 0"
	}
	if t.Positive == 0 {
		notes = append(notes, "no AUC, calibration or normalized entropy, because there is only one class: every "+row+" is negative")
	} else if t.Negative == 0 {
		notes = append(notes, "no AUC or normalized entropy, because there is only one class: every "+row+" is positive")
	}
	return append(notes, t.Groups.notes()...)
}

func (g *Groups) notes() (notes []string) {
	const none = "no group AUC, NDCG@20 or recall@20, because "
	switch {
	case g.Grouped+g.Ungrouped == 0:
		return nil
	case g.Grouped == 0:
		return []string{none + "no row has a value in the group's column"}
	}
	means := g.measure()
	switch {
	case means.ndcg.weight == 0:
		notes = append(notes, none+"no group has a positive row")
	case means.auc.weight == 0 && means.groups == means.rows:
		notes = append(notes, "no group AUC, because every group has a single row, and so not both classes")
	case means.auc.weight == 0:
		notes = append(notes, "no group AUC, because no group has both classes")
	}
	if g.Ungrouped > 0 {
		notes = append(notes, fmt.Sprintf("the metrics within groups leave out the rows with no group: %d of %d",
			g.Ungrouped, g.Grouped+g.Ungrouped))
	}
	if g.Halvings > 0 {
		notes = append(notes, fmt.Sprintf("the metrics within groups are those of a sample of %d whole groups, with %d of the %d rows",
			means.groups, means.rows, g.Grouped))
	}
	if means.rounded > 0 {
		notes = append(notes, fmt.Sprintf("group AUC rounds the scores of each large group to at most %d values", g.summaryBins()))
	}
	return notes
}
