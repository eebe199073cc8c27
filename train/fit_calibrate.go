package train

import (
	"context"
	"math"
	"slices"

	"github.com/muster/muster/train/internal/metric"
)

// calibrate sets the offset of a model of sampled negatives, so that it predicts as many positives as there are.
// The last batches leave the mean prediction off by several per cent, and so does a model that is too sure or not sure enough.
func (f *fitted) calibrate(ctx context.Context) error {
	// With no best epoch, a warm start writes the earlier model unchanged.
	if !f.data.sampled() || f.bestEpoch == 0 && !f.endsOnHeldOut() {
		return nil
	}
	tallies, err := f.score(ctx, "train/calibrate", 0, f.data.calibrationRows(), f.final)
	if err != nil {
		return err
	}
	trained := tallies.Head(0)
	keys, err := f.keys(ctx)
	if err != nil {
		return err
	}
	correction, doubt := f.trainedCorrection(trained, keys)
	f.spec.Offset += float32(correction)
	if f.data.heldOut.rows() == 0 {
		return nil
	}
	if f.data.Negatives.Kept != 0 {
		if tallies, err = f.score(ctx, "train/calibrate-held-out", 0, f.data.heldOut, f.final); err != nil {
			return err
		}
		f.spec.Offset += float32(f.data.heldOutCorrection(trained, tallies.Head(0), doubt))
	}
	// Rows that have been trained on since they were scored keep their earlier figures.
	if f.endsOnHeldOut() {
		return nil
	}
	// The figures that are reported are those of the model that is written.
	if tallies, err = f.score(ctx, "train/calibrated", 0, f.data.heldOut, f.final); err != nil {
		return err
	}
	heads := f.data.Encoding.Heads()
	f.heldOut, f.loss = tallies.Metrics(heads), tallies.Loss(heads)
	f.state.HeldOut = f.heldOut
	return nil
}

// keys counts the keys that have weights.
func (f *fitted) keys(ctx context.Context) (int64, error) {
	first := slices.IndexFunc(f.weights, func(v variable) bool { return v.Table != nil })
	if first < 0 {
		return 0, nil
	}
	return f.weights[first].Table.Rows(ctx)
}

// memorised estimates, from 0 to 1, how far the model knows its training rows by heart. That grows with its keys and its epochs.
func (f *fitted) memorised(keys int64) float64 {
	// With this many rows for each key, one epoch is taken to be half way.
	const rowsPerKey = 10
	capacity := rowsPerKey * float64(keys) * float64(f.bestEpoch)
	return capacity / (capacity + float64(f.data.train.rows()))
}

// trainedCorrection returns the change of the offset that the training rows call for, and about how wrong it may be.
func (f *fitted) trainedCorrection(trained *metric.Tally, keys int64) (correction, doubt float64) {
	unsampled, kept := trained.Correction(1), f.data.Negatives.Kept
	// The job's own sampling leaves most negatives unseen, so they score as new ones will.
	if kept == 0 || trained.Negative == 0 || trained.Positive == 0 {
		return unsampled, 0
	}
	// Otherwise each negative has been trained on. One that was memorised scores lower than the many that it stands for, which makes
	// that correction too high. The rows as they were trained on do not have that fault, as the positives score higher by as much.
	gap := unsampled - trained.Correction(kept) - math.Log(kept)
	excess := f.memorised(keys) * gap
	if gap > 0 {
		// Even in a small model, each key's weight fits away about one negative. That matters where the negatives are few.
		negatives := float64(f.data.train.rows()) * (1 - f.data.Sample.Positives)
		excess = max(excess, min(float64(keys)/negatives, gap/2))
	}
	return unsampled - excess, math.Abs(excess) / 2
}

// heldOutCorrection returns the further change that the held-out rows call for, weighing their noise against the doubt.
func (d *prepared) heldOutCorrection(trained, held *metric.Tally, doubt float64) float64 {
	if min(trained.Negative, trained.Positive, held.Negative, held.Positive) == 0 {
		return 0
	}
	negativeWeight := held.Negative * d.heldOut.Negatives.Rate()
	negativeRows := float64(held.Rows) * negativeWeight / (negativeWeight + held.Positive)
	scale, variance := 1.0, held.NegativeSpread()/negativeRows
	if d.Validation.Found == nil && d.Train.Found.Cut == nil {
		// Random rows have the base rate of the training rows, which tell it far more exactly.
		scale = (held.Positive / held.Negative) / (trained.Positive / trained.Negative)
	} else {
		variance += 1/negativeRows + 1/(float64(held.Rows)-negativeRows)
	}
	correction := held.Correction(scale)
	// A correction of over two standard errors shows that there was more to doubt.
	expected := doubt*doubt + max(correction*correction-4*variance, 0)
	if expected == 0 {
		return 0
	}
	return correction * expected / (expected + variance)
}

// calibrationRows returns enough of the training rows to tell the base rate to within half a per cent, or all of them.
func (d *prepared) calibrationRows() part {
	const amplePositives, ampleNegatives = 50_000, 200_000
	rows := d.train
	var count float64
	for i, plan := range rows.plans {
		count += float64(plan.Rows(rows.Which))
		if count*d.Sample.Positives >= amplePositives && count*(1-d.Sample.Positives) >= ampleNegatives {
			rows.plans = rows.plans[:i+1]
			break
		}
	}
	if rows.Negatives.Drawn != 0 {
		rows.Negatives.Drawn = min(ampleNegatives/(count*(1-d.Sample.Positives)), 1)
	}
	return rows
}
