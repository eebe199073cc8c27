package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryOutputSaysWhyAMetricIsAbsent(t *testing.T) {
	d := newDesk(t)
	d.save("negative.csv", strings.ReplaceAll(rows(50, 2), "true", "false"))
	d.save("positive.csv", strings.ReplaceAll(rows(50, 3), "false", "true"))
	const (
		data     = " --train rows.csv --validation negative.csv --test positive.csv --label y --group shop --epochs 1 --workers 1"
		negative = "no AUC, calibration or normalized entropy, because there is only one class: every row is negative"
		positive = "no AUC or normalized entropy, because there is only one class: every row is positive"
		unmixed  = "no group AUC, because no group has both classes"
	)
	for folder, line := range map[string]string{"job": "muster run", "sweep": "muster sweep --try model.type=linear"} {
		d.run(0, line+data+" --out "+folder).says("held-out: "+negative, "test: "+positive, "test: "+unmixed, "NDCG@20 1.0000")
		d.run(0, "muster status "+folder).says(negative, positive, unmixed)
		if s := d.status(folder); !slices.Equal(s.MetricNotes, []string{positive, unmixed}) || s.Metrics["recall_at_20"] == 0 {
			t.Errorf("%s has %v and %q", folder, s.Metrics, s.MetricNotes)
		}
	}
	d.run(0, "muster eval job positive.csv --group shop").says(positive, unmixed, "calibration", "recall@20")
	d.run(0, "muster eval job positive.csv --json").says(positive)
	d.run(0, "muster eval job rows.csv --by y --group note").says(negative, positive, "group AUC 0.")
}
