package train

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
)

// stateVersion is that of everything the trainer stores in the job's folder.
const stateVersion = 1

// survey is what a job's first start found out about its data.
type survey struct {
	Version                 int
	Options                 DataOptions
	Encoding                *feature.Encoding
	Train, Validation, Test corpus
	Sample                  sample
	// Origin is nil unless the job goes on from an earlier model.
	Origin *origin
}

// corpus is a list of files and what a scan found in them. Found is nil if the list is empty.
type corpus struct {
	Given []string
	Found *dataset.Description
}

// prepared is data that workers can read, for any number of fits.
type prepared struct {
	survey
	train, heldOut, test part
}

// prepare scans the data, or checks it against the scan of an earlier start.
// A sweep holds rows out even for a fixed number of epochs.
func (j Job) prepare(ctx context.Context, c *coordinator.Coordinator, sweep bool) (*prepared, error) {
	if err := j.Config.Validate(); err != nil {
		return nil, err
	}
	kept := coordinator.NewKept[survey](c, "train/data")
	old, resumed, err := kept.Load()
	if err != nil {
		return nil, err
	}
	d := &prepared{}
	if resumed {
		d.survey, err = j.resurvey(ctx, old)
	} else {
		d.survey, err = j.survey(ctx, nil)
	}
	if err != nil {
		return nil, explain(err)
	}
	j.describeData(d)
	if !sweep {
		// A model that does not suit the data is refused before the folder is tied to that data.
		if _, err := d.specOf(j.Config.Model); err != nil {
			return nil, err
		}
	}
	if !reflect.DeepEqual(d.survey, old) {
		if err := kept.Store(ctx, d.survey); err != nil {
			return nil, err
		}
	}
	split := dataset.Split{Seed: c.Seed()}
	if d.Validation.Found == nil && (sweep || j.Config.Train.Epochs == 0) {
		split.HoldOut = holdOutShare(j.Config.Train, d.Train.Found.Rows)
	}
	return d, d.publish(ctx, c, split)
}

// survey scans all the data. An earlier origin stands in for a model that may be gone by now.
func (j Job) survey(ctx context.Context, earlier *survey) (s survey, err error) {
	data := j.Config.Data
	s = survey{Version: stateVersion, Options: data.DataOptions, Train: corpus{Given: absolute(data.Train)}}
	if earlier != nil && earlier.Origin != nil {
		s.Origin, s.Encoding = earlier.Origin, earlier.Encoding
	} else if dir := j.Config.Train.InitFrom; dir != "" {
		if s.Origin, s.Encoding, err = readOrigin(ctx, dir); err != nil {
			return s, err
		}
	}
	if s.Origin != nil {
		if err := checkTarget("the model in "+j.Config.Train.InitFrom, s.Encoding, s.Options); err != nil {
			return s, err
		}
		s.Encoding = s.Encoding.WithMissing(s.Options.Missing)
		s.Train.Found, err = dataset.ScanWith(ctx, data.Train, dataset.Options(s.Options), s.Encoding)
	} else {
		s.Train.Found, s.Encoding, err = dataset.Scan(ctx, data.Train, dataset.Options(s.Options))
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

func (s survey) scan(ctx context.Context, paths []string) (c corpus, err error) {
	if len(paths) > 0 {
		c.Given = absolute(paths)
		c.Found, err = dataset.ScanWith(ctx, paths, dataset.Options(s.Options), s.Encoding)
	}
	return c, err
}

// resurvey keeps the files of the first start. Files that were moved are accepted, and so is other test data.
func (j Job) resurvey(ctx context.Context, old survey) (s survey, err error) {
	if old.Version != stateVersion {
		return s, fault.Because(fault.UnknownVersion, codes.FailedPrecondition,
			"the folder's training state has version %d, and this build reads version %d: use the build that wrote it", old.Version, stateVersion)
	}
	if old.Origin, err = old.Origin.foundAt(ctx, j.Config.Train.InitFrom); err != nil {
		return s, err
	}
	data := j.Config.Data
	options := changedOptions(old.Options, data.DataOptions)
	if options == "" && old.Train.intact(ctx, data.Train) && old.Validation.intact(ctx, data.Validation) {
		if !old.Test.intact(ctx, data.Test) {
			old.Test, err = old.scan(ctx, data.Test)
		}
		return old, err
	}
	if s, err = j.survey(ctx, &old); err != nil {
		return s, err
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
	}
	return s, nil
}

func (c corpus) intact(ctx context.Context, paths []string) bool {
	return slices.Equal(c.Given, absolute(paths)) && (c.Found == nil || c.Found.Verify(ctx) == nil)
}

func (c corpus) diff(other corpus) string {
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

// badRows counts the rows that were skipped in all the data.
func (s survey) badRows() (n int64) {
	for _, c := range []corpus{s.Train, s.Validation, s.Test} {
		if c.Found != nil {
			n += c.Found.BadRows
		}
	}
	return n
}

func (j Job) describeData(d *prepared) {
	for i, c := range []corpus{d.Train, d.Validation, d.Test} {
		if c.Found == nil {
			continue
		}
		name := []string{"train", "validation", "test"}[i]
		for _, line := range c.Found.Summary() {
			j.note("%s: %s", name, line)
		}
		if i > 0 {
			j.warnOfShared(name, c.Found.Shared(d.Train.Found))
		}
	}
	for _, line := range d.Encoding.Summary() {
		j.note("%s", line)
	}
}

func (j Job) warnOfShared(name string, paths []string) {
	if len(paths) == 0 {
		return
	}
	which := paths[0] + " is"
	if len(paths) > 1 {
		which = fmt.Sprintf("%s and %d more are", paths[0], len(paths)-1)
	}
	j.note("warning: %s both training and %s data, so the %s metrics will look better than they are", which, name, name)
}
