package train

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/train/internal/dataset"
)

func (j Job) firstScan(ctx context.Context) (s dataState, err error) {
	var from *origin
	if dir := j.Config.Train.InitFrom; dir != "" {
		if from, err = readOrigin(ctx, dir); err != nil {
			return s, err
		}
	}
	if s, err = j.scanAll(ctx, from); err != nil {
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
func (j Job) scanAll(ctx context.Context, from *origin) (s dataState, err error) {
	data := j.Config.Data
	options := dataset.Options(data.DataOptions)
	s = dataState{Version: stateVersion, Options: data.DataOptions, Train: dataFiles{Given: absolute(data.Train)}, Origin: from}
	if from != nil {
		if s.Encoding, err = from.encodingFor(ctx, data); err != nil {
			return s, err
		}
		s.Train.Found, err = dataset.ScanWith(ctx, data.Train, options, s.Encoding)
	} else {
		s.Train.Found, s.Encoding, err = dataset.Scan(ctx, data.Train, options)
	}
	if err != nil {
		return s, err
	}
	if s.Validation, err = s.scan(ctx, data.Validation); err != nil {
		return s, err
	}
	if s.Test, err = s.scan(ctx, data.Test); err != nil {
		return s, err
	}
	s.Sample, err = takeSample(ctx, s.Train.Found, s.Encoding)
	return s, err
}

func (s dataState) scan(ctx context.Context, paths []string) (c dataFiles, err error) {
	if len(paths) > 0 {
		c.Given = absolute(paths)
		c.Found, err = dataset.ScanWith(ctx, paths, dataset.Options(s.Options), s.Encoding)
	}
	return c, err
}

// rescan checks the data of a resumed job, which keeps the files of its first start. It accepts moved files, and other test data.
func (j Job) rescan(ctx context.Context, old dataState) (s dataState, err error) {
	if old.Version != stateVersion {
		return s, fault.Because(fault.UnknownVersion, codes.FailedPrecondition,
			"the folder's training state has version %d, and this build reads version %d: use the build that wrote it",
			old.Version, stateVersion)
	}
	if old.Origin, err = old.Origin.foundAt(ctx, j.Config.Train.InitFrom); err != nil {
		return s, err
	}
	data := j.Config.Data
	options := changedOptions(old.Options, data.DataOptions)
	trainIntact, validationIntact := old.Train.intact(ctx, data.Train), old.Validation.intact(ctx, data.Validation)
	if options == "" && trainIntact && validationIntact {
		old.Test, err = old.currentTest(ctx, data.Test)
		return old, err
	}
	// Files that were added to a folder are not this job's.
	if trainIntact {
		j.Config.Data.Train = old.Train.paths()
	}
	if validationIntact {
		j.Config.Data.Validation = old.Validation.paths()
	}
	if old.Origin != nil && old.Origin.Encoding == nil {
		// In v0.1 a job always had its earlier model's encoding.
		old.Origin.Encoding = old.Encoding
	}
	if s, err = j.scanAll(ctx, old.Origin); err != nil {
		return s, err
	}
	s.Train.Given, s.Validation.Given = absolute(data.Train), absolute(data.Validation)
	s.Completion, s.Models, s.RankedOn = old.Completion, old.Models, old.RankedOn
	if old.Encoding.Buckets == 0 {
		// Version 0.1 did not record data.buckets. If it cuts any number in another way, the fields show that.
		s.Encoding.Buckets = 0
	}
	if old.Encoding.Dates == "" {
		// Earlier builds did not record data.dates. If it reads any date in another way, the fields show that.
		s.Encoding.Dates = ""
	}
	sameEncoding := jsonOf(old.Encoding) == jsonOf(s.Encoding)
	switch {
	case options != "" && (!sameEncoding || old.Train.diff(s.Train) != ""):
		return s, incompatible("its %s", options)
	case old.Train.diff(s.Train) != "":
		return s, incompatible("the training data differs: %s", old.Train.diff(s.Train))
	case old.Validation.diff(s.Validation) != "":
		return s, incompatible("the validation data differs: %s", old.Validation.diff(s.Validation))
	case !sameEncoding:
		return s, incompatible("the training data's columns were read in another way")
	case options == "":
		return s, nil
	case !old.Train.Found.ReadsLike(s.Train.Found) || !old.Validation.Found.ReadsLike(s.Validation.Found):
		return s, incompatible("its %s", options)
	}
	return s, s.checkOptionsUsed()
}

// currentTest scans the test data again if any of it has changed or been added. A restart leaves added files out:
// one may be half written, and the metrics must not depend on whether the job crashed.
func (s dataState) currentTest(ctx context.Context, given []string) (dataFiles, error) {
	if !s.Test.intact(ctx, given) {
		return s.scan(ctx, given)
	}
	if s.Test.Found == nil || jobdir.Restarted(ctx) {
		return s.Test, nil
	}
	added, err := s.Test.Found.Unlisted(ctx, given, dataset.Options(s.Options))
	if len(added) > 0 {
		return s.scan(ctx, given)
	}
	return s.Test, err
}

func (c dataFiles) paths() []string {
	if c.Found == nil {
		return nil
	}
	return c.Found.Paths()
}

func (c dataFiles) intact(ctx context.Context, paths []string) bool {
	return slices.Equal(c.Given, absolute(paths)) && (c.Found == nil || c.Found.Verify(ctx) == nil)
}

func (c dataFiles) diff(other dataFiles) string {
	switch {
	case c.Found != nil && other.Found != nil:
		return c.Found.Diff(other.Found)
	case c.Found != other.Found:
		return fmt.Sprintf("it was %q, not %q", c.Given, other.Given)
	}
	return ""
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
