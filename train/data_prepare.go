package train

import (
	"context"
	"reflect"
	"slices"

	"github.com/muster/muster/coordinator"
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
	// Models has the id of the last model that the job wrote, and that of the one before it.
	Models []string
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
			// A job that began with these keeps them.
			if !begun || !slices.Contains([]string{"train.schedule", "train.round", "train.l1"}, unused.Key) {
				return standing{}, unused.Err()
			}
		}
		// A sweep keeps its best model among its trials too, so one model may follow it in its folder.
		_, swept, err := keptEntries(c).Load()
		return standing{trained: begun && f.over(), midway: !begun || f.course.Begun > f.course.Epochs, anew: !begun && !swept}, err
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
	if err == nil {
		err = j.checkModel(ctx, d, standing)
	}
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
