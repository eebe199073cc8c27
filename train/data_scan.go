package train

import (
	"context"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/dataset"
)

func (j Job) firstScan(ctx context.Context, scan *scanner) (s dataState, err error) {
	var from *origin
	if dir := j.Config.Train.InitFrom; dir != "" {
		if from, err = readOrigin(ctx, dir); err != nil {
			return s, err
		}
		if err := from.checkNegativesStated(j.Config.Data); err != nil {
			return s, err
		}
	}
	if s, err = j.scanAll(ctx, scan, from); err != nil {
		return s, err
	}
	if from != nil {
		if err := from.fitTo(s.Encoding); err != nil {
			return s, err
		}
	}
	s.Completion = &completion{}
	return s, s.checkOptionsUsed()
}

func (s dataState) checkOptionsUsed() error {
	if err := s.Encoding.CheckBuckets(s.Options.Buckets); err != nil {
		return err
	}
	return dataset.Options(s.Options).CheckUsed(s.Train.Found, s.Validation.Found, s.Test.Found)
}

// scanAll scans all the data. It learns a new encoding if from is nil, and otherwise uses that earlier model's.
func (j Job) scanAll(ctx context.Context, scan *scanner, from *origin) (s dataState, err error) {
	data := j.Config.Data
	s = dataState{Version: dataVersion, Options: data.DataOptions, Origin: from, Rowwise: true}
	// A mistake in a name is found before any data is scanned.
	var listed [3][]dataset.Listed
	for i, paths := range [][]string{data.Train, data.Validation, data.Test} {
		if i > 0 && len(paths) == 0 {
			continue
		}
		if listed[i], err = dataset.List(ctx, paths); err != nil {
			return s, err
		}
	}
	if from == nil {
		s.Train.Given = absolute(data.Train)
		s.Train.Found, s.Encoding, err = scan.Learn(ctx, listed[0], dataset.Options(s.Options))
	} else if s.Encoding, err = from.encodingFor(ctx, scan, data); err == nil {
		s.Train, err = s.describe(ctx, scan, data.Train, listed[0])
	}
	if err != nil {
		return s, err
	}
	if s.Validation, err = s.describe(ctx, scan, data.Validation, listed[1]); err != nil {
		return s, err
	}
	if s.Test, err = s.describe(ctx, scan, data.Test, listed[2]); err != nil {
		return s, err
	}
	s.Sample, err = scan.sample(ctx, s.Train.Found, s.Encoding, data.negatives())
	return s, err
}

// scan scans some files, globs or folders, which may be none, for the job's encoding.
func (s dataState) scan(ctx context.Context, scan *scanner, given []string) (dataFiles, error) {
	if len(given) == 0 {
		return dataFiles{}, nil
	}
	listed, err := dataset.List(ctx, given)
	if err != nil {
		return dataFiles{}, err
	}
	return s.describe(ctx, scan, given, listed)
}

// describe is scan for files that have been listed.
func (s dataState) describe(ctx context.Context, scan *scanner, given []string, listed []dataset.Listed) (c dataFiles, err error) {
	if len(given) > 0 {
		c.Given = absolute(given)
		c.Found, err = scan.Describe(ctx, listed, dataset.Options(s.Options), s.Encoding)
	}
	return c, err
}

func absolute(paths []string) (all []string) {
	for _, path := range paths {
		all = append(all, absolutePath(path))
	}
	return all
}

func absolutePath(path string) string {
	if full, err := storage.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}
