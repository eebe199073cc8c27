package train

import (
	"context"

	"github.com/muster/muster/train/internal/dataset"
)

// cutByTime finds the latest rows of the training data, unless an earlier start has found the same share of them.
func (s *dataState) cutByTime(ctx context.Context, scan *scanner, share float64) (err error) {
	if cut := s.Train.Found.Cut; cut != nil && cut.Share == share {
		return nil
	}
	s.Train.Found, err = scan.CutByTime(ctx, s.Train.Found, s.Encoding, dataset.Options(s.Options), share)
	return explain(err)
}

// divideByTime makes the training part of the rows before the cut, and the held-out part of those after it.
func (d *prepared) divideByTime(seed uint64) {
	early, late := d.Train.Found.Periods()
	d.train, d.heldOut = newPart(early, dataset.Division{Seed: seed}), newPart(late, dataset.Division{Seed: seed})
	d.train.Interleave, d.heldOut.Interleave = early.Interleave(1), late.Interleave(1)
	d.train.sums = dataset.Plan{Total: early.Rows + late.Rows, Held: late.Rows}
}

// holdOut divides the rows into their parts. Unless there is validation data, the given share of the training data is held out.
func (j Job) holdOut(ctx context.Context, scan *scanner, d *prepared, division dataset.Division) error {
	d.divide(division)
	if division.HoldOut == 0 {
		return nil
	}
	if d.Options.Time == "" {
		if column := d.Encoding.LikelyTime(); column != "" {
			j.note("random held-out rows may score better than future ones; if %q tells their order, name it in --time", column)
		}
		return nil
	}
	if err := d.cutByTime(ctx, scan, division.HoldOut); err != nil {
		return err
	}
	d.divideByTime(division.Seed)
	j.note("%s", d.Train.Found.Cut.Summary())
	return nil
}
