package train

import (
	"cmp"
	"fmt"
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// A network and its offset give the log odds in data that was not sampled. Keeping a share r of the negatives raises the log odds by
// -ln r, so training adds that before it takes the loss. No score thus needs the rate, and a warm start may have another.

// fewestNegatives is the lowest share of the negatives that a job may state.
const fewestNegatives = 1e-6

// negatives returns how the training rows are sampled.
func (d Data) negatives() model.Negatives {
	// 1 is stored as 0, so that a job may resume with either.
	return model.Negatives{Kept: math.Mod(d.NegativesKept, 1), Drawn: math.Mod(d.SampleNegatives, 1)}
}

func needsOneLabel(key string) error {
	return setting.Invalid("%s: a negative of one label may be a positive of another, so it needs a job with one label", key)
}

// checkNegatives refuses a rate that is no share, or that is stated with several labels.
func (d Data) checkNegatives() error {
	check := func(key string, share float64) error {
		if share != 0 && len(d.Labels) > 1 {
			return needsOneLabel(key)
		}
		if share == 0 || share >= fewestNegatives && share <= 1 {
			return nil
		}
		return setting.Invalid("%s: must be a share from %g to 1, not %v", key, fewestNegatives, share)
	}
	return cmp.Or(check("data.negatives_kept", d.NegativesKept), check("data.sample_negatives", d.SampleNegatives))
}

// checkNegativesStated refuses a warm start that is silent about a rate which the earlier job had. Nothing in the new files shows
// whether they were sampled alike, and a wrong guess either way would scale every probability.
func (o *origin) checkNegativesStated(data Data) error {
	if o.NegativesKept == 0 || data.NegativesKept != 0 {
		return nil
	}
	return setting.Invalid("data.negatives_kept: the model in %s was trained on data that kept %g of its negatives, so state the "+
		"new data's share: --set data.negatives_kept=%[2]g if it was sampled alike, or 1 if it has them all", o.Dir, o.NegativesKept)
}

// adoptNegatives takes the job's rates, or refuses them if they do not suit the task or differ from those of an earlier start.
// The rows must have been divided.
func (j Job) adoptNegatives(d *prepared, resumed bool) error {
	data := j.Config.Data
	now, key := data.negatives(), "data.negatives_kept"
	if data.NegativesKept == 0 {
		key = "data.sample_negatives"
	}
	stated := data.NegativesKept != 0 || data.SampleNegatives != 0
	switch was := d.Negatives; {
	case resumed && was.Kept != now.Kept:
		return incompatible("its data.negatives_kept was %v, not %v", cmp.Or(was.Kept, 1), cmp.Or(now.Kept, 1))
	case resumed && was.Drawn != now.Drawn:
		return incompatible("its data.sample_negatives was %v, not %v", cmp.Or(was.Drawn, 1), cmp.Or(now.Drawn, 1))
	case stated && d.Encoding.Task == feature.MultiLabel:
		return needsOneLabel(key)
	case stated && d.Encoding.Task != feature.Binary:
		return setting.Invalid("%s: only a binary task has negative rows, and this one is %s", key, d.Encoding.Task)
	case now.Rate() < 1 && d.Encoding.Version == 1:
		return setting.Invalid("%s: the earlier model is of v0.1, whose format has no place for the correction: train a new model", key)
	}
	d.Negatives, d.train.Negatives = now, now
	if d.Validation.Found == nil {
		d.heldOut.Negatives.Kept = now.Kept
	}
	for _, line := range d.describeNegatives() {
		j.note("%s", line)
	}
	return nil
}

// sampled reports whether training sees fewer negatives than there were.
func (d *prepared) sampled() bool { return d.Negatives.Rate() < 1 }

// drawn returns about how many of some training rows are trained on in an epoch.
func (d *prepared) drawn(rows int64) int64 {
	if d.Negatives.Drawn == 0 {
		return rows
	}
	share := d.Sample.Positives + (1-d.Sample.Positives)*d.Negatives.Drawn
	return max(int64(share*float64(rows)), 1)
}

// firstOffset returns the offset of a new model. With sampled negatives it starts from the base rate, as it has few rows
// to learn that from.
func (d *prepared) firstOffset() float32 {
	if !d.sampled() {
		return 0
	}
	return float32(math.Log(d.Sample.Odds * cmp.Or(d.Negatives.Kept, 1)))
}

// describeNegatives returns the lines that explain the job's figures.
func (d *prepared) describeNegatives() (lines []string) {
	if d.Stream != nil && d.sampled() {
		return []string{fmt.Sprintf("training sees %g of the negatives, so each counts %.4g times in the metrics",
			d.Negatives.Rate(), 1/d.Negatives.Rate())}
	}
	if kept := d.Negatives.Kept; kept != 0 {
		lines = append(lines, fmt.Sprintf(
			"the training data kept %g of its negatives, so a held-out one counts %.4g times; validation and test data must keep all",
			kept, 1/kept))
	}
	if drawn := d.Negatives.Drawn; drawn != 0 {
		lines = append(lines, fmt.Sprintf(
			"each epoch trains on all positives and a new %g of the negatives, about %d rows; the others also count as examples",
			drawn, d.drawn(d.train.rows())))
	}
	return lines
}

// unsampled returns the rows of the piece that are drawn, with weights that make them stand for data that was not sampled.
func (p piece) unsampled(rows *feature.Rows) *feature.Rows {
	if p.Source.Negatives.Rate() == 1 {
		return rows
	}
	return p.Source.Negatives.Unsample(rows, compute.HashName("negatives", p.Plan.Seed, uint64(p.Number)))
}

// holdOutShare returns the share of the training rows to hold out. Where the data has kept only some negatives, the held-out
// ones are the only new ones that the model can be calibrated on, so there are more of them.
func (c Config) holdOutShare(rows int64) float64 {
	const ampleRows, most = 40_000, 0.2
	share := holdOutShare(c.Train, rows)
	if c.Train.HoldOut != 0 || c.Data.negatives().Kept == 0 {
		return share
	}
	return max(share, min(ampleRows/float64(rows), most))
}
