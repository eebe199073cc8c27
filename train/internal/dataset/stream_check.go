package dataset

import (
	"context"
	"math"

	"github.com/muster/muster/train/internal/feature"
)

// Preview reads ahead, and refuses data that writes a column in another way than the training data did. It comes before the
// first call of [Stream.Next], which still starts at the first row.
func (s *Stream) Preview(ctx context.Context) error {
	// These are the rows that are read in all, and of each file however many there are.
	const inAll, ofEach = 1 << 15, 256
	if s.unchecked || s.enc.Version == 1 {
		return nil
	}
	survey, err := s.surveyHeads(ctx, max(inAll/len(s.files), ofEach))
	if err == nil && survey.NeedsAllRows() {
		survey, err = s.surveyHeads(ctx, math.MaxInt)
	}
	if err != nil {
		return orCancelled(ctx, err)
	}
	return survey.Refusal()
}

// surveyHeads checks the first rows of each file.
func (s *Stream) surveyHeads(ctx context.Context, rows int) (*feature.Survey, error) {
	ahead := &Stream{
		enc: s.enc, want: StreamOptions{Labels: s.want.Labels}, files: s.files, bad: badRows{limit: s.bad.limit},
		checker: feature.NewChecker(s.enc, s.want.Known),
	}
	ahead.life, ahead.end = context.WithCancel(ctx)
	defer ahead.Close()
	for len(ahead.files) > 0 {
		if err := ahead.openNext(); err != nil {
			return nil, err
		}
		for row := 0; row < rows && ahead.in != nil; row++ {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			ahead.batch.reset(ahead.enc, ahead.want)
			if err := ahead.skipBad(ahead.step(&ahead.batch, 1)); err != nil {
				return nil, err
			}
		}
		if err := ahead.closeFile(); err != nil {
			return nil, err
		}
	}
	return ahead.checker.Survey(), nil
}

// Survey compares the rows that [Stream.Next] has yielded with the training data.
func (s *Stream) Survey() *feature.Survey { return s.checker.Survey() }
