package train

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/follow/kafka"
	"github.com/muster/muster/train/internal/saved"
)

const (
	// streamDataVersion is the version of a dataState that has a Stream. Earlier builds refuse it.
	streamDataVersion = 3
	// streamRows is how many rows a stream's network is tuned for, however few its sample had.
	streamRows = 75_000
	// firstLook is how long a warm start looks for rows to compare with the earlier model's, before it begins without.
	firstLook = time.Second
)

// streamState is the part of a dataState that only a job which follows a stream has. Its field names are stored keys.
type streamState struct {
	// Rows is how many rows the network is tuned for.
	Rows int64
	// Round is what the stored pieces were cut for. They never roll back, as the fit's own settings do.
	Round int
}

// trainingRows returns how many rows the network is tuned for.
func (s dataState) trainingRows() int64 {
	if s.Stream != nil {
		return s.Stream.Rows
	}
	return s.Train.Found.Rows
}

// prepareStream settles how a stream's rows are encoded, or checks the job against an earlier start that has. It returns the fit,
// whose variables are yet to be declared. Nothing is stored before all checks have passed.
func (j Job) prepareStream(ctx context.Context, scan *scanner, source follow.Source) (*fitting, error) {
	c := scan.c
	modules, err := readModules(ctx, c, []Model{j.Config.Model})
	if err != nil {
		return nil, err
	}
	if err := checkDevice(ctx, c, modules, j.Config.Train.device()); err != nil {
		return nil, err
	}
	old, resumed, err := loadDataState(c)
	if err != nil {
		return nil, err
	}
	d := &prepared{}
	if resumed {
		d.dataState, err = j.resumeStream(ctx, old)
	} else {
		d.dataState, err = j.beginStream(ctx, scan, source)
	}
	if err != nil {
		return nil, explain(err)
	}
	d.Modules = modules
	for _, line := range d.Encoding.Summary() {
		j.note("%s", line)
	}
	if err := j.adoptNegatives(d, resumed); err != nil {
		return nil, err
	}
	if unused := j.Config.unused(d, nil); len(unused) > 0 {
		return nil, unused[0].Err()
	}
	if d.train.Info, err = broadcastInfo(c, nil, d.groupedEncoding()); err != nil {
		return nil, err
	}
	f, err := j.plan(c, d)
	if err != nil {
		return nil, err
	}
	if err := f.checkResumable(ctx); err != nil {
		return nil, err
	}
	jobdir.Checking(ctx, false)
	return f, d.store(ctx, c)
}

// checkResumable refuses a module that cannot be built, and settings that differ from those of an earlier start.
func (f *fitting) checkResumable(ctx context.Context) error {
	if f.spec.Module != nil {
		return f.describeModule(ctx)
	}
	stored, _, err := f.stored.Load()
	if err != nil {
		return err
	}
	return f.checkFixed(stored)
}

// followed returns what the job follows, in the form that is stored.
func (c Config) followed() []string {
	if c.topic() != nil {
		return c.Data.Train
	}
	return slices.Sorted(slices.Values(absolute(c.Data.Train)))
}

// resumeStream checks that the folder's job follows the same stream in the same way. It reads none of the stream.
func (j Job) resumeStream(ctx context.Context, s dataState) (_ dataState, err error) {
	if err := s.checkVersion(); err != nil {
		return s, err
	}
	if s.Stream == nil {
		return s, incompatible("it does not follow a stream (to go on from its model, add --init-from %s and give a new --out)", j.Out)
	}
	// A topic's brokers may change. Its cursor knows the topic itself.
	now := j.Config.followed()
	bothTopics := kafka.Names(s.Train.Given[0]) && kafka.Names(now[0])
	if !bothTopics && !slices.Equal(s.Train.Given, now) {
		return s, incompatible("it follows %q, not %q", s.Train.Given, now)
	}
	s.Options.Check = j.Config.Data.Check
	if changes := changedOptions(s.Options, s.settledOptions(j.Config.Data.DataOptions)); changes != "" {
		return s, incompatible("its %s", changes)
	}
	if t := j.Config.Train; s.Stream.Round != t.round() {
		return s, incompatible("it trains %s, not %s", describeRound(s.Stream.Round), describeRound(t.round()))
	}
	s.Origin, err = s.Origin.foundAt(ctx, j.Config.Train.InitFrom)
	return s, err
}

// round returns the most batches in a round, or 0 outside sync mode.
func (t Train) round() int {
	if t.Mode != modeSync {
		return 0
	}
	return t.Round
}

func describeRound(round int) string {
	if round == 0 {
		return "with train.mode async"
	}
	return fmt.Sprintf("with train.mode sync and train.round %d", round)
}

// beginStream takes the encoding from the earlier model, or else learns it from the stream's first rows.
func (j Job) beginStream(ctx context.Context, scan *scanner, source follow.Source) (s dataState, err error) {
	s = dataState{
		Version: streamDataVersion, Rowwise: true, Options: j.Config.Data.DataOptions, Train: dataFiles{Given: j.Config.followed()},
		Sample: sample{ValueScale: 1, WeightScale: 1}, Stream: &streamState{Rows: streamRows, Round: j.Config.Train.round()},
	}
	switch present, err := saved.Identify(ctx, j.modelFolder()); {
	case err != nil:
		return s, unwritable(j.modelFolder(), err)
	case present != "":
		return s, incompatible("it has written %s (to go on from that, add --init-from %s and give a new --out)", j.modelFolder(), j.Out)
	}
	if j.Config.Train.InitFrom != "" {
		return s, j.adoptOrigin(ctx, scan, source, &s)
	}
	found, enc, err := j.awaitSample(ctx, scan, source)
	if err != nil {
		return s, err
	}
	// The sample's files may be copies. Its bad rows are named when they are met in the stream itself.
	for _, group := range found.Groups() {
		j.note("sample: %d rows, %s", group.Rows, group.Dialect)
	}
	s.Encoding = enc
	if err := enc.CheckBuckets(s.Options.Buckets); err != nil {
		return s, err
	}
	if err := found.CheckGroup(s.groupedEncoding()); err != nil {
		return s, err
	}
	s.Sample, err = scan.sample(ctx, found, enc, j.Config.Data.negatives())
	return s, err
}

// adoptOrigin gives a new job the earlier model's encoding, without the columns that the job ignores.
func (j Job) adoptOrigin(ctx context.Context, scan *scanner, source follow.Source, s *dataState) (err error) {
	data := j.Config.Data
	if s.Origin, err = readOrigin(ctx, j.Config.Train.InitFrom); err != nil {
		return err
	}
	from := s.Origin
	if from.Encoding.Task == feature.Retrieval && j.Config.Train.Mode == modeSync {
		return errSyncRetrieval
	}
	if err := from.checkNegativesStated(data); err != nil {
		return err
	}
	if err := checkTarget("the model in "+from.Dir, from.Encoding, data.DataOptions); err != nil {
		return err
	}
	briefly, cancel := context.WithTimeout(ctx, firstLook)
	defer cancel()
	first, err := source.Sample(briefly)
	if err != nil && briefly.Err() == nil {
		return err
	}
	s.Encoding, err = scan.Inherit(ctx, first, j.sampleOptions(), from.Encoding)
	if errors.Is(err, dataset.ErrNoRows) {
		s.Encoding, err = scan.Inherit(ctx, nil, j.sampleOptions(), from.Encoding)
	}
	if err != nil {
		return err
	}
	s.Sample.Positives = s.Encoding.Positives
	return from.fitTo(s.Encoding)
}
