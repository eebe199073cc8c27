package dataset

import (
	"context"

	"github.com/muster/muster/train/internal/feature"
)

// Adapt returns a saved model's encoding for training on other files. It adds the columns that are new in them, retires those
// that the options ignore, and refuses the options that the rest disagrees with.
func (s *Scanner) Adapt(ctx context.Context, paths []string, opts Options, enc *feature.Encoding) (*feature.Encoding, error) {
	enc, err := s.adapt(ctx, paths, opts, enc.WithMissing(opts.Missing))
	return enc, orCancelled(ctx, err)
}

func (s *Scanner) adapt(ctx context.Context, paths []string, opts Options, enc *feature.Encoding) (*feature.Encoding, error) {
	listed, err := listChecked(ctx, paths, opts)
	if err != nil {
		return nil, err
	}
	found, err := s.detectEach(ctx, listed, &Setup{Options: opts, Encoding: enc})
	if err != nil {
		return nil, err
	}
	files := sourcesOf(found)
	feature.ReconcileToGain(files, opts.roles(), enc)
	for i := range found {
		found[i].File = files[i]
	}
	if gain := enc.Gain(opts.roles(), files); gain != nil {
		r, err := s.read(ctx, found, Setup{Options: Options(gain.Roles()), Learn: true})
		if err != nil {
			return nil, err
		}
		if enc, err = gain.Finish(r.learner); err != nil {
			return nil, err
		}
	}
	if enc, err = enc.Retire(opts.Ignore, files); err != nil {
		return nil, err
	}
	if err := enc.CheckPresent(files); err != nil {
		return nil, err
	}
	return enc, opts.agree(enc, files)
}

// suitStream compares a stream's first rows with the earlier model's, to find the columns that only rise.
func (s *Scanner) suitStream(ctx context.Context, listed []Listed, opts Options, enc *feature.Encoding) (*feature.Encoding, error) {
	files, err := s.detect(ctx, listed, opts, enc)
	if err != nil {
		return nil, err
	}
	r, err := s.read(ctx, files, Setup{Options: opts, Encoding: enc})
	if err != nil {
		return nil, err
	}
	enc, refusal := enc.ForStream(r.Survey, opts.Time)
	if refusal != nil && !opts.Unchecked() {
		return nil, refusal
	}
	return enc, nil
}
