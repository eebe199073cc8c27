package train

import (
	"context"
	"errors"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/follow/files"
	"github.com/muster/muster/train/internal/follow/kafka"
)

// streamPiece is the work of one closure: the batches from First up to End, of the Batches that a range is cut into. It is stored
// before it runs, so its pushes cover the same rows after any restart. Its field names are stored keys.
type streamPiece struct {
	Range               follow.Range
	First, End, Batches int
	// RoundSize counts the pieces of this one's round, in sync mode.
	RoundSize int `cbor:",omitempty"`
}

// following is a fit on a stream that is under way, on the coordinator.
type following struct {
	*fitting
	source follow.Source
	cursor *listedCursor
	scan   *scanner
	feed   *coordinator.Feed[streamPiece]
	// badCounter is the servers' count of the rows that were skipped.
	badCounter ps.Counter
	badRows    badRowWindow
	status     *streamStatus
	pace       eventPace
}

// follow trains on a stream as it grows, and publishes the model as it changes. It returns only when the job is stopped or fails.
func (j Job) follow(ctx context.Context, c *coordinator.Coordinator) error {
	if err := j.Config.Validate(); err != nil {
		return err
	}
	// Whatever can be refused without the data is refused before the job waits for any.
	if unused := j.Config.Unused(); len(unused) > 0 {
		return unused[0].Err()
	}
	jobdir.Checking(ctx, true)
	j.Observer = j.Observer.oneAtATime()
	source, err := j.openSource(ctx)
	if err != nil {
		return explain(err)
	}
	defer source.Close()
	scan := newStreamScanner(c)
	fit, err := j.prepareStream(ctx, scan, source)
	if err != nil {
		return err
	}
	f := &following{fitting: fit, source: source, cursor: &listedCursor{Source: source}, scan: scan}
	f.badRows.Follow = j.Config.Follow
	f.feed, err = coordinator.OpenFeed[streamPiece](ctx, c, "train/stream", f.cursor)
	f.cursor.listed()
	if err != nil {
		return explain(err)
	}
	if err := f.start(ctx); err != nil {
		return err
	}
	return f.run(ctx)
}

func (j Job) openSource(ctx context.Context) (follow.Source, error) {
	note := func(line string) { j.note("%s", line) }
	if topic := j.Config.topic(); topic != nil {
		return kafka.Open(ctx, *topic, j.Out, note)
	}
	return files.Open(ctx, files.Config{
		Paths: j.Config.Data.Train, Options: files.Options(j.Config.Follow.FileOptions), Data: dataset.Options(j.Config.Data.DataOptions),
		Folder: j.Out, Note: note,
	})
}

// start declares the variables, and gives them their first values unless an earlier start has.
func (f *following) start(ctx context.Context) (err error) {
	if err := f.begin(ctx); err != nil {
		return err
	}
	if f.badCounter, err = f.c.Counter(ctx, "train/bad-rows"); err != nil {
		return err
	}
	if err := f.passOverEarlier(ctx); err != nil {
		return err
	}
	if f.state.Begun > 0 {
		return f.outliveOrigin(ctx)
	}
	if f.itemTables != nil && f.data.Origin != nil {
		if err := f.loadOriginItems(ctx); err != nil {
			return err
		}
	}
	f.state.Begun = 1
	if err := f.stored.Store(ctx, f.state); err != nil {
		return err
	}
	return f.outliveOrigin(ctx)
}

// outliveOrigin takes a warm start's first checkpoint, unless an earlier coordinator has.
// With it no restore needs the earlier model again, which may be replaced or deleted.
func (f *following) outliveOrigin(ctx context.Context) error {
	if f.data.Origin == nil {
		return nil
	}
	kept := coordinator.NewKept[bool](f.c, "train/stream-checkpointed")
	if taken, _, err := kept.Load(); err != nil || taken {
		return err
	}
	if err := f.c.Checkpoint(ctx); err != nil {
		return err
	}
	return kept.Store(ctx, true)
}

// run reads, trains, publishes and reports side by side, until one of them fails.
func (f *following) run(ctx context.Context) error {
	f.status = f.newStreamStatus()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		scales, err := f.scales(running)
		if err != nil {
			return explain(err)
		}
		group.Go(func() error { return f.read(running) })
		return f.train(running, scales)
	})
	group.Go(func() error { return f.publish(running, f.status.setPublished) })
	group.Go(func() error { return f.keepReporting(running) })
	err := group.Wait()
	if is[*tooManyBadRows](err) {
		err = f.passBadRows(ctx, err)
	}
	f.reportLast(ctx)
	return err
}

// passBadRows takes a checkpoint before the job fails for its bad rows, so that its next start goes on behind them.
func (f *following) passBadRows(ctx context.Context, cause error) error {
	if err := f.c.Checkpoint(ctx); fault.Restartable(err) {
		return err
	} else if err != nil {
		f.c.Logger().Warn("no checkpoint was taken, so the next start meets the same bad rows", zap.Error(err))
	}
	return errors.Unwrap(cause)
}

// read stores what arrives as pieces of the feed.
func (f *following) read(ctx context.Context) error {
	for {
		arrival, err := f.source.Next(ctx, f.streamEncoding())
		if err != nil {
			return explain(err)
		}
		err = f.feed.Append(ctx, arrival.Change, f.piecesOf(arrival.Ranges)...)
		f.cursor.listed()
		if err != nil {
			return err
		}
	}
}

// piecesOf returns a piece for each range, or in sync mode for each batch.
func (f *following) piecesOf(ranges []follow.Range) (pieces []streamPiece) {
	round := f.data.Stream.Round
	for _, r := range ranges {
		batches := streamBatches(f.Config.Train, r.Rows)
		if round == 0 {
			pieces = append(pieces, streamPiece{Range: r, End: batches, Batches: batches})
			continue
		}
		for batch := range batches {
			pieces = append(pieces, streamPiece{Range: r, First: batch, End: batch + 1, Batches: batches})
		}
	}
	if round > 0 {
		for i := range pieces {
			pieces[i].RoundSize = min(round, len(pieces)-(i-i%round))
		}
	}
	return pieces
}

// train runs the feed's pieces, and takes in their results.
func (f *following) train(ctx context.Context, scales sample) error {
	common, err := f.commonArgs()
	if err != nil {
		return err
	}
	common.Objective = objectiveOf(f.Config.Train, scales)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	options := coordinator.FeedOptions{Round: f.data.Stream.Round, Rate: func(int) float32 { return f.rateMultiple() }}
	if common.Expires {
		options.Ahead = func() int { return f.pace.ahead(f.Config.Model.ExpireAfter) }
	}
	err = coordinator.RunFeed(ctx, f.feed, options, trainStream, func(number int, piece streamPiece) streamArgs {
		a := common
		a.Piece, a.RoundSize = piece, piece.RoundSize
		a.Shuffle = compute.HashName("stream", f.c.Seed(), uint64(number))
		return a
	}, func(number int, _ streamPiece, r streamResult) {
		f.noteBuild(r.Build)
		f.status.add(r)
		f.noteTimes(number, r)
		if err := f.badRows.add(r); err != nil {
			fail(err)
		}
	})
	if cause := context.Cause(ctx); is[*tooManyBadRows](cause) && !fault.Restartable(err) {
		return cause
	}
	return err
}

// commonArgs returns the arguments that all pieces share.
func (f *following) commonArgs() (a streamArgs, err error) {
	if a.assignment, err = f.assign(f.weights); err != nil {
		return a, err
	}
	a.Data.Source = f.data.train.partRef
	a.Examples, a.BadRows = f.counter, f.badCounter
	a.ItemTables = f.itemTables
	a.RecentRows, a.Expires = f.Config.Follow.RecentRows, f.Config.Model.ExpireAfter > 0
	a.Stream, err = broadcastStream(f.c, streamInfo{
		Encoding: f.streamEncoding(), Options: f.Config.Data.DataOptions, Files: f.Config.Follow.FileOptions, Topic: f.Config.topic(),
	})
	return a, err
}

// describeUntilStopped shows the state of a source that has no pieces yet, until the function that it returns is called.
func (j Job) describeUntilStopped(ctx context.Context, source follow.Source) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		return repeat(ctx, progressEvery, func() {
			status := new(job.Following)
			source.Describe(status, nil, nil)
			job.Report(ctx, func(s *job.Status) { s.Following = status })
		})
	})
	return func() {
		cancel()
		// Its only error is that of the context.
		_ = group.Wait()
	}
}
