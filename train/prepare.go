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
	// Completion is nil in a folder of v0.1.
	Completion *completion
	// RankedOn counts the training rows that a sweep holds out, once one has begun.
	RankedOn int64
}

func keptSurvey(c *coordinator.Coordinator) coordinator.State[survey] {
	return coordinator.NewKept[survey](c, "train/data")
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

// prepareFit prepares the data of one model, and refuses settings that do not suit it or the folder.
func (j Job) prepareFit(ctx context.Context, c *coordinator.Coordinator) (*prepared, error) {
	return j.prepareData(ctx, c, j.Config.Train.Epochs == 0, func(d *prepared) (standing, error) {
		// The fit itself will say what it finds.
		quiet := j
		quiet.Observer = Observer{}
		f, err := quiet.plan(c, d)
		if err != nil {
			return standing{}, err
		}
		_, begun, err := f.state.Load()
		if err == nil && begun {
			err = f.recall(ctx)
		}
		if err != nil {
			return standing{}, err
		}
		for _, unused := range j.Config.unused(d, nil) {
			// A job that began with these cannot resume without them.
			if !begun || !slices.Contains([]string{"train.schedule", "train.round", "train.l1"}, unused.Key) {
				return standing{}, unused.Err()
			}
		}
		return standing{trained: begun && f.over(), midway: !begun || f.course.Begun > f.course.Epochs}, nil
	})
}

// prepare prepares the data of all trials. It holds rows out even for a fixed number of epochs.
func (s Sweep) prepare(ctx context.Context, c *coordinator.Coordinator, b *book) (*prepared, error) {
	return s.Job.prepareData(ctx, c, true, func(d *prepared) (standing, error) {
		ranking, held := b.ranking(), d.train.Plan.Held
		ranked := len(ranking) > 0 && ranking[0].Failure == nil
		if ranked && d.RankedOn != 0 && d.RankedOn != held {
			return standing{}, incompatible("its trials were ranked on %d held-out rows, and train.hold_out now gives %d", d.RankedOn, held)
		}
		d.RankedOn = held
		for _, unused := range s.Job.Config.unused(d, s.Trials) {
			// A trial that has succeeded is known by its own settings, so the sweep cannot resume without them.
			if !ranked || unused.Key == "train.hold_out" {
				return standing{}, unused.Err()
			}
		}
		return standing{trained: len(ranking) == len(s.Trials)}, nil
	})
}

// prepareData scans the data, or checks it against the scan of an earlier start. Review may refuse the job in the
// light of it. Nothing is stored or scheduled before all checks have passed, so a refusal leaves the folder as it was.
func (j Job) prepareData(
	ctx context.Context, c *coordinator.Coordinator, holdsOut bool, review func(*prepared) (standing, error),
) (*prepared, error) {
	if err := j.Config.Validate(); err != nil {
		return nil, err
	}
	old, resumed, err := keptSurvey(c).Load()
	if err != nil {
		return nil, err
	}
	d := &prepared{}
	if resumed {
		d.survey, err = j.resurvey(ctx, old)
	} else {
		d.survey, err = j.firstSurvey(ctx)
	}
	if err != nil {
		return nil, explain(err)
	}
	j.describeData(d)
	split := dataset.Split{Seed: c.Seed()}
	if d.Validation.Found == nil && holdsOut {
		split.HoldOut = holdOutShare(j.Config.Train, d.Train.Found.Rows)
	}
	d.deal(split)
	standing, err := review(d)
	if err == nil && resumed {
		err = j.checkRerun(ctx, d, standing)
	}
	if err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(d.survey, old) {
		if err := keptSurvey(c).Store(ctx, d.survey); err != nil {
			return nil, err
		}
	}
	return d, d.publish(ctx, c)
}

func (j Job) firstSurvey(ctx context.Context) (s survey, err error) {
	var from *origin
	if dir := j.Config.Train.InitFrom; dir != "" {
		if from, err = readOrigin(ctx, dir); err != nil {
			return s, err
		}
	}
	if s, err = j.survey(ctx, from); err != nil {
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

func (s survey) checkOptionsUsed() error {
	if err := s.Encoding.CheckBuckets(s.Options.Buckets); err != nil {
		return err
	}
	return dataset.Options(s.Options).CheckUsed(s.Train.Found, s.Validation.Found, s.Test.Found)
}

// survey scans all the data, for an earlier model's encoding unless from is nil.
func (j Job) survey(ctx context.Context, from *origin) (s survey, err error) {
	data := j.Config.Data
	options := dataset.Options(data.DataOptions)
	s = survey{Version: stateVersion, Options: data.DataOptions, Train: corpus{Given: absolute(data.Train)}, Origin: from}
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
	trainIntact, validationIntact := old.Train.intact(ctx, data.Train), old.Validation.intact(ctx, data.Validation)
	if options == "" && trainIntact && validationIntact {
		old.Test, err = j.currentTest(ctx, old)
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
	if s, err = j.survey(ctx, old.Origin); err != nil {
		return s, err
	}
	s.Train.Given, s.Validation.Given = absolute(data.Train), absolute(data.Validation)
	s.Completion, s.RankedOn = old.Completion, old.RankedOn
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

// currentTest scans the test data again if any of it has changed or been added.
func (j Job) currentTest(ctx context.Context, old survey) (corpus, error) {
	given := j.Config.Data.Test
	if !old.Test.intact(ctx, given) {
		return old.scan(ctx, given)
	}
	if old.Test.Found == nil {
		return old.Test, nil
	}
	test := old.Test
	added, err := test.Found.Unlisted(ctx, given, dataset.Options(old.Options))
	if len(added) > 0 {
		test, err = old.scan(ctx, given)
	}
	// A file that is half written must not end a job that is only restarting.
	if unfinished := old.Completion != nil && !old.Completion.Finished; err != nil && unfinished && ctx.Err() == nil {
		j.note("warning: what was added to the test data is left out, as it cannot be read: %v", err)
		return old.Test, nil
	}
	return test, err
}

func (c corpus) paths() []string {
	if c.Found == nil {
		return nil
	}
	return c.Found.Paths()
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
	j.note("warning: %s both training and %s data, so the %s metrics will look better than they are", someFiles(paths), name, name)
}
