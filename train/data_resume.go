package train

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/train/internal/dataset"
)

// resumeData checks the data of a resumed job, which keeps the files, the splits and the encoding of its first start.
// It accepts moved files, other test data, and options that change nothing about the rows.
func (j Job) resumeData(ctx context.Context, scan *scanner, s dataState) (_ dataState, err error) {
	if err := s.checkVersion(); err != nil {
		return s, err
	}
	if s.Stream != nil {
		return s, incompatible("it follows a stream, and this command lacks --follow")
	}
	if s.Origin, err = s.Origin.foundAt(ctx, j.Config.Train.InitFrom); err != nil {
		return s, err
	}
	data := j.Config.Data
	if s.Version == 1 && s.Options.Encoding == "" && dataset.IsLegacyCharset(data.Encoding) {
		// Version 1 fell back on this encoding without being told.
		s.Options.Encoding = data.Encoding
	}
	s.Version, s.Options.Check = dataVersion, data.Check
	changes := changedOptions(s.Options, data.DataOptions)
	if s.Options.ShuffleBytes != data.ShuffleBytes || s.Options.Time != data.Time {
		return s, incompatible("its %s", changes)
	}
	// The held-out metrics that are stored are those within the first start's groups.
	if s.groupedEncoding().Group != s.Encoding.ColumnName(data.Group) {
		return s, incompatible("its %s", changes)
	}
	if s.Train, err = s.findAgain(ctx, scan, "training", s.Train, data.Train); err != nil {
		return s, err
	}
	if s.Validation, err = s.findAgain(ctx, scan, "validation", s.Validation, data.Validation); err != nil {
		return s, err
	}
	if changes == "" {
		s.Test, err = s.currentTest(ctx, scan, data.Test)
		return s, err
	}
	if same, err := s.readsAlike(ctx, scan, data); err != nil {
		return s, err
	} else if !same {
		return s, incompatible("its %s", changes)
	}
	s.Options = data.DataOptions
	if s.Test, err = s.scan(ctx, scan, data.Test); err != nil {
		return s, err
	}
	return s, s.checkOptionsUsed()
}

func (s dataState) checkVersion() error {
	if s.Version == 1 || s.Version == dataVersion || s.Version == streamDataVersion && s.Stream != nil {
		return nil
	}
	return fault.Because(fault.UnknownVersion, codes.FailedPrecondition,
		"the folder's training state has version %d, and this build reads up to version %d: use the build that wrote it",
		s.Version, streamDataVersion)
}

// findAgain returns the training or validation files of the first start, where they are now.
func (s dataState) findAgain(ctx context.Context, scan *scanner, name string, old dataFiles, given []string) (dataFiles, error) {
	if (old.Found == nil) != (len(given) == 0) {
		return old, incompatible("the %s data differs: it was %q, not %q", name, old.Given, absolute(given))
	}
	if old.Found == nil {
		return old, nil
	}
	now, err := s.resumeFiles(ctx, scan, old, given)
	if differs, ok := errors.AsType[*dataset.DiffError](err); ok {
		return old, incompatible("the %s data differs: %v", name, differs)
	}
	return now, err
}

func (s dataState) resumeFiles(ctx context.Context, scan *scanner, old dataFiles, given []string) (now dataFiles, err error) {
	stored := dataset.Stored{Found: old.Found, Encoding: s.Encoding, Options: dataset.Options(s.Options)}
	now.Given = absolute(given)
	now.Found, err = scan.Resume(ctx, stored, given, slices.Equal(old.Given, now.Given))
	return now, err
}

// currentTest scans the test data again if any of it has changed, or been added or removed. A restart keeps to the files that it had:
// a new one may be half written, and the metrics must not depend on whether the job crashed.
func (s dataState) currentTest(ctx context.Context, scan *scanner, given []string) (dataFiles, error) {
	if s.Test.Found == nil || len(given) == 0 {
		return s.scan(ctx, scan, given)
	}
	test, err := s.resumeFiles(ctx, scan, s.Test, given)
	if is[*dataset.DiffError](err) {
		return s.scan(ctx, scan, given)
	}
	if err != nil || jobdir.Restarted(ctx) {
		return test, err
	}
	added, removed, err := test.Found.Changes(ctx, given, dataset.Options(s.Options))
	if len(added)+len(removed) > 0 {
		return s.scan(ctx, scan, given)
	}
	return test, err
}

// readsAlike scans the job's files with other options, and reports whether those give the same encoding and the same rows.
func (s dataState) readsAlike(ctx context.Context, scan *scanner, data Data) (same bool, err error) {
	options := dataset.Options(data.DataOptions)
	// The data was accepted on the first start.
	options.Check = new(false)
	var found *dataset.Description
	if s.Origin == nil && s.Encoding.Version != 1 {
		learned, enc, err := scan.Learn(ctx, s.Train.Found.Listed(), options)
		if err != nil || jsonOf(enc) != jsonOf(s.Encoding) {
			return false, err
		}
		found = learned
	} else {
		if same, err := s.suitsEncoding(ctx, scan, data); !same {
			return false, err
		}
		if found, err = scan.Describe(ctx, s.Train.Found.Listed(), options, s.Encoding); err != nil {
			return false, err
		}
	}
	if same = s.Train.Found.SameRows(found); !same || s.Validation.Found == nil {
		return same, nil
	}
	found, err = scan.Describe(ctx, s.Validation.Found.Listed(), options, s.Encoding)
	return err == nil && s.Validation.Found.SameRows(found), err
}

// suitsEncoding reports whether other options would have led to the job's encoding, where that cannot be learned again.
func (s dataState) suitsEncoding(ctx context.Context, scan *scanner, data Data) (bool, error) {
	if s.Origin != nil {
		from := *s.Origin
		if from.Encoding == nil {
			// In v0.1 a job always had its earlier model's encoding.
			from.Encoding = s.Encoding
		}
		enc, err := from.encodingFor(ctx, scan, data)
		return err == nil && jsonOf(enc) == jsonOf(s.Encoding), err
	}
	// The rules that made an encoding of version 1 are gone. So what was stated of the columns must stay, and more may be stated only
	// if it is so already.
	was, now := s.Options, data.DataOptions
	kept := func(was, now []string) bool {
		return !slices.ContainsFunc(was, func(column string) bool { return !slices.Contains(now, column) })
	}
	if !kept(was.Ignore, now.Ignore) || !kept(was.Categorical, now.Categorical) || !kept(was.Numeric, now.Numeric) ||
		!kept(was.Lists, now.Lists) || !slices.Equal(was.Missing, now.Missing) || was.Weight != "" && now.Weight == "" ||
		was.Buckets != 0 && was.Buckets != now.Buckets || was.Task != "" && now.Task == "" || was.Positive != "" && now.Positive == "" ||
		checkTarget("the job", s.Encoding, now) != nil {
		return false, nil
	}
	err := scan.Agree(ctx, data.Train, dataset.Options(now), s.Encoding)
	if is[*dataset.OptionError](err) {
		return false, nil
	}
	return err == nil, err
}
