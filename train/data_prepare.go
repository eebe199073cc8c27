package train

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

const (
	// stateVersion is the format version of everything that the trainer stores in the job's folder, but for the dataState.
	stateVersion = 1
	// dataVersion is the format version of the dataState. Version 1 had no splits, and is migrated when its job resumes.
	dataVersion = 2
)

// dataState is what a job's first start found out about its data, and which models the job has written. It never rolls back. Its field
// names are stored keys.
type dataState struct {
	Version                 int
	Options                 DataOptions
	Encoding                *feature.Encoding
	Train, Validation, Test dataFiles
	Sample                  sample
	Negatives               model.Negatives
	// Origin is nil unless the job goes on from an earlier model.
	Origin *origin
	// Completion is nil in a folder of v0.1.
	Completion *completion
	// Models has the id of the last model that the job wrote, and that of the one before it.
	Models []string
	// RankedOn counts the training rows that a sweep holds out, once one has begun.
	RankedOn int64
	// Modules has the source of the job's modules, by model.type.
	Modules map[string]model.Code `cbor:",omitempty"`
	// Stream is nil unless the job follows one. Train then has only what was Given.
	Stream *streamState `cbor:",omitempty"`
	// Rowwise says that the folder's new fits may default to row-wise Adagrad. A sweep that began without it ranks all its trials alike.
	Rowwise bool `cbor:",omitempty"`
}

const dataStateName = "train/data"

func keptDataState(c *coordinator.Coordinator) coordinator.State[dataState] {
	return coordinator.NewKept[dataState](c, dataStateName)
}

// loadDataState returns the job's dataState, and whether it has one.
func loadDataState(c *coordinator.Coordinator) (dataState, bool, error) {
	s, found, err := keptDataState(c).Load()
	if err != nil {
		return s, found, err
	}
	err = s.unpack()
	return s, found, err
}

// unpack turns the descriptions that were stored into those that are used.
func (s *dataState) unpack() (err error) {
	for _, files := range []*dataFiles{&s.Train, &s.Validation, &s.Test} {
		if s.Version != dataVersion || files.Packed == nil {
			continue
		}
		if files.Found, err = dataset.Unpack[*dataset.Description](files.Packed); err != nil {
			return fmt.Errorf("the stored description of the data is damaged: %w", err)
		}
		files.Packed = nil
	}
	return nil
}

func (s dataState) store(ctx context.Context, c *coordinator.Coordinator) (err error) {
	for _, files := range []*dataFiles{&s.Train, &s.Validation, &s.Test} {
		if files.Found == nil {
			continue
		}
		if files.Packed, err = dataset.Pack(files.Found); err != nil {
			return err
		}
		files.Found = nil
	}
	return keptDataState(c).Store(ctx, s)
}

// dataFiles is a list of files and what a scan found in them. Found is nil if the list is empty.
type dataFiles struct {
	Given []string
	Found *dataset.Description
	// Packed is set only in the job's folder, where it stands for Found from version 2 on.
	Packed []byte
}

// prepared is data that workers can read, for any number of fits.
type prepared struct {
	dataState
	keptValues
	train, heldOut, test part
	// earlierModules are those that the folder had before this start.
	earlierModules map[string]model.Code
}

// prepareFit prepares the data of one model, and refuses settings that do not suit it or the folder.
func (j Job) prepareFit(ctx context.Context, c *coordinator.Coordinator) (*prepared, error) {
	return j.prepareData(ctx, c, []Model{j.Config.Model}, j.Config.Train.Epochs == 0, func(d *prepared) (resumePoint, error) {
		// The fit will report the same notes later, so this check has no observer.
		quiet := j
		quiet.Observer = Observer{}
		f, err := quiet.plan(c, d)
		if err != nil {
			return resumePoint{}, err
		}
		if _, err := d.keptColumns(j.Config.Model, f.spec); err != nil {
			return resumePoint{}, err
		}
		_, begun, err := f.stored.Load()
		if err == nil && begun {
			err = f.resume(ctx)
		}
		if err != nil {
			return resumePoint{}, err
		}
		for _, unused := range j.Config.unused(d, nil) {
			// A job that has already begun with these settings may keep them.
			if !begun || !slices.Contains([]string{"train.schedule", "train.round", "train.l1"}, unused.Key) {
				return resumePoint{}, unused.Err()
			}
		}
		// A sweep also keeps its best model among its trials, so a single model may replace the one in the sweep's folder.
		_, swept, err := keptEntries(c).Load()
		return resumePoint{trained: begun && f.over(), midway: !begun || f.state.Begun > f.state.Epochs, fromScratch: !begun && !swept}, err
	})
}

// prepare prepares the data of all trials. It holds rows out even for a fixed number of epochs.
func (s Sweep) prepare(ctx context.Context, c *coordinator.Coordinator, b *leaderboard) (*prepared, error) {
	return s.Job.prepareData(ctx, c, s.models(), true, func(d *prepared) (resumePoint, error) {
		ranking, held := b.ranking(), d.train.sums.Held
		ranked := len(ranking) > 0 && ranking[0].Failure == nil
		if ranked && d.RankedOn != 0 && d.RankedOn != held {
			return resumePoint{}, incompatible(
				"its trials were ranked on %d held-out rows, and train.hold_out now gives %d", d.RankedOn, held)
		}
		if err := checkModulesUnchanged(d.earlierModules, d.Modules); ranked && err != nil {
			return resumePoint{}, err
		}
		d.RankedOn = held
		for _, unused := range s.Job.Config.unused(d, s.Trials) {
			// A trial that has succeeded is known by its own settings, so the sweep cannot resume without them.
			if !ranked || unused.Key == "train.hold_out" {
				return resumePoint{}, unused.Err()
			}
		}
		return resumePoint{trained: len(ranking) == len(s.Trials)}, nil
	})
}

// prepareData scans the data, or checks it against the scan of an earlier start. It then calls review, which may refuse the job.
// Only the scan's progress is stored before all checks have passed. A refusal drops that, and so leaves the folder as it was.
func (j Job) prepareData(
	ctx context.Context, c *coordinator.Coordinator, models []Model, holdsOut bool, review func(*prepared) (resumePoint, error),
) (*prepared, error) {
	if err := j.Config.Validate(); err != nil {
		return nil, err
	}
	scan, err := j.newScanner(c)
	if err != nil {
		return nil, err
	}
	jobdir.Checking(ctx, true)
	modules, err := readModules(ctx, c, models)
	if err != nil {
		return nil, err
	}
	if err := checkDevice(ctx, c, modules, j.Config.Train.device()); err != nil {
		return nil, err
	}
	d, err := j.checkData(ctx, c, scan, holdsOut, func(d *prepared) (resumePoint, error) {
		d.Modules = modules
		return review(d)
	})
	if err != nil {
		if isRefusal(err) {
			// If this fails, the journal only takes room: it is of no use to other data or options.
			_ = scan.forget(ctx)
		}
		return nil, err
	}
	if err := scan.forget(ctx); err != nil {
		return nil, err
	}
	return d, d.publish(c)
}

// isRefusal reports whether an error comes from the job's data or settings, and not from a stop or a fault of some machine.
func isRefusal(err error) bool {
	code := status.Code(err)
	return !fault.Restartable(err) && (code == codes.InvalidArgument || code == codes.FailedPrecondition)
}

// checkData is prepareData up to the storing of what was found.
func (j Job) checkData(
	ctx context.Context, c *coordinator.Coordinator, scan *scanner, holdsOut bool, review func(*prepared) (resumePoint, error),
) (*prepared, error) {
	old, resumed, err := loadDataState(c)
	if err != nil {
		return nil, err
	}
	d := &prepared{earlierModules: old.Modules}
	if resumed {
		d.dataState, err = j.resumeData(ctx, scan, old)
	} else {
		d.dataState, err = j.firstScan(ctx, scan)
	}
	if err != nil {
		return nil, explain(err)
	}
	if err := d.checkGroup(); err != nil {
		return nil, err
	}
	j.describeData(d)
	split := dataset.Division{Seed: c.Seed()}
	if d.Validation.Found == nil && holdsOut {
		split.HoldOut = j.Config.holdOutShare(d.Train.Found.Rows)
	}
	if err := j.holdOut(ctx, scan, d, split); err != nil {
		return nil, err
	}
	if err := j.adoptNegatives(d, resumed); err != nil {
		return nil, err
	}
	point, err := review(d)
	if err == nil {
		err = j.checkModel(ctx, d, point)
	}
	if err == nil && resumed {
		err = j.checkRerun(ctx, d, point)
	}
	if err != nil {
		return nil, err
	}
	jobdir.Checking(ctx, false)
	if !reflect.DeepEqual(d.dataState, old) {
		if err := d.store(ctx, c); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// badRows counts the rows that were skipped in all the data.
func (s dataState) badRows() (n int64) {
	for _, c := range []dataFiles{s.Train, s.Validation, s.Test} {
		if c.Found != nil {
			n += c.Found.BadRows
		}
	}
	return n
}

func (j Job) describeData(d *prepared) {
	for i, c := range []dataFiles{d.Train, d.Validation, d.Test} {
		if c.Found == nil {
			continue
		}
		name := []string{"train", "validation", "test"}[i]
		for _, line := range slices.Concat(c.Found.Summary(), c.Found.Notes) {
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
