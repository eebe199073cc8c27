package files

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/internal/wait"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/source"
)

var usualLimits = limits{
	recent: 2048, departed: 32_768, poll: 50 * time.Millisecond, grace: time.Minute, gap: time.Second,
	patience: 10 * time.Second, burst: 2 * time.Second, rest: 4, rows: follow.RangeRows, small: 1 << 20,
}

// Source is the [follow.Source] of files.
type Source struct {
	config  Config
	limits  limits
	watcher *find.Watcher
	cursor  *cursor
	listing
	// asOf and failure are as in [find.News]. outage is why the last files could not be read, if that was not their fault.
	asOf            time.Time
	failure, outage error
	// recalled says that the forgotten files have entries again. The next change must then store stale and droppedAtLeast.
	recalled       bool
	stale          []uint16
	droppedAtLeast int64
	// lastNews is when a file last came or changed, and burstBegan when the first of those that came with it did.
	lastNews, burstBegan time.Time
	// unreadable names the latest folders that were passed over.
	unreadable []string
	// lastDrop is when entries were last looked through for those to drop.
	lastDrop time.Time
	// due is when the next round could find anything to do, if there is no news.
	due      time.Time
	cuttings tapes[cutting]
	sample   sample
	earlier  earlierFiles
	// These say what the user has heard.
	toldColumns map[string]bool
	toldEmpty   bool
	toldEarlier bool
	toldFailure string

	mu    sync.Mutex
	shown shown
}

// Open returns a source whose cursor is before the first file. It is for the coordinator.
func Open(_ context.Context, config Config) (follow.Source, error) { return open(config, usualLimits) }

func open(config Config, limits limits) (*Source, error) {
	if err := errors.Join(config.Options.check(), config.Data.Validate()); err != nil {
		return nil, err
	}
	if len(config.Paths) == 0 {
		return nil, &dataset.DataError{Path: `""`, Err: errors.New("no folder is named")}
	}
	if config.Note == nil {
		config.Note = func(string) {}
	}
	watcher, err := find.Watch(config.Paths, config.Options.Marker)
	if err != nil {
		return nil, asDataError(err)
	}
	return &Source{
		config: config, limits: limits, watcher: watcher, cursor: newCursor(), listing: newListing(), toldColumns: map[string]bool{},
	}, nil
}

func asDataError(err error) error {
	if bad, ok := errors.AsType[*find.FileError](err); ok {
		return source.InFile(bad.Path, bad.Err)
	}
	return source.InFile("a data file's name", err)
}

// Close implements [follow.Source].
func (s *Source) Close() error {
	s.watcher.Close()
	s.cuttings.close()
	return nil
}

// Apply implements [follow.Source].
func (s *Source) Apply(stored []byte) error {
	by, err := decodeChange(stored)
	if err != nil {
		return err
	}
	s.cursor.apply(by)
	s.stale, s.due = nil, time.Time{}
	for _, path := range by.Drop {
		delete(s.absent, path)
	}
	for _, e := range by.Put {
		if f := s.listed[e.Path]; f != nil {
			s.review(f)
		} else if _, known := s.absent[e.Path]; !known && s.recalled {
			s.absent[e.Path] = time.Now()
		}
	}
	s.publish()
	return nil
}

// Snapshot implements [follow.Source].
func (s *Source) Snapshot() ([]byte, error) { return codec.Encode(s.cursor.snapshot()) }

// Restore implements [follow.Source].
func (s *Source) Restore(snapshot []byte) error {
	s.cursor, s.recalled, s.absent = newCursor(), false, map[string]time.Time{}
	return s.Apply(snapshot)
}

// Next implements [follow.Source].
func (s *Source) Next(ctx context.Context, enc *feature.Encoding) (follow.Arrival, error) {
	s.deleteSample(ctx)
	for {
		arrival, err := s.poll(ctx, enc)
		if err != nil || arrival.Change != nil {
			return arrival, err
		}
		if err := wait.For(ctx, s.limits.poll); err != nil {
			return arrival, err
		}
	}
}

// poll is Next without the waiting. If there is nothing, the arrival has no change.
func (s *Source) poll(ctx context.Context, enc *feature.Encoding) (arrival follow.Arrival, err error) {
	if err := s.look(ctx); err != nil {
		return arrival, err
	}
	// A folder that is not mounted yet must not pass for one whose files were all deleted.
	if !s.recalled && !s.asOf.IsZero() && s.failure == nil && len(s.listed) > 0 {
		s.recall()
	}
	now := time.Now()
	if now.Before(s.due) {
		return arrival, nil
	}
	s.due = now.Add(time.Second)
	s.publish()
	if !s.recalled {
		return arrival, nil
	}
	d, ranges := s.cursor.draft(), packer{limit: s.limits.rows}
	d.Totals.Dropped = max(d.Totals.Dropped, s.droppedAtLeast)
	if err := s.round(ctx, d, &ranges, dataset.Followed{Options: s.config.Data, Encoding: enc}, now); err != nil {
		return arrival, err
	}
	s.finish(d, now)
	s.publish()
	if d.empty() {
		return arrival, nil
	}
	for _, problem := range d.Problems {
		s.config.Note("warning: " + problem)
	}
	d.Problems = d.Problems[max(len(d.Problems)-shownProblems, 0):]
	s.due = time.Time{}
	if arrival.Ranges, err = ranges.encode(); err != nil {
		return arrival, err
	}
	arrival.Change, err = codec.Encode(d.change)
	return arrival, err
}

// look takes in the watcher's news.
func (s *Source) look(ctx context.Context) error {
	news, err := s.watcher.Look(ctx)
	now := time.Now()
	// The watcher tells each thing once, so its news is kept even if the caller has given up.
	s.absorb(news, now)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return asDataError(err)
	}
	if len(news.Seen)+len(news.Gone) > 0 || (news.Failure == nil) != (s.failure == nil) {
		s.due = time.Time{}
	}
	s.asOf, s.failure = news.AsOf, news.Failure
	if len(news.Seen) > 0 {
		if now.Sub(s.lastNews) > s.limits.burst {
			s.burstBegan = now
		}
		s.lastNews = now
	}
	for _, err := range news.Unreadable {
		line := err.Error() + "; it is passed over"
		s.config.Note("warning: " + line)
		s.unreadable = append(s.unreadable[max(len(s.unreadable)-shownProblems+1, 0):], line)
	}
	failure := ""
	if s.failure != nil {
		failure = s.failure.Error()
	}
	switch {
	case failure != "" && s.toldFailure == "":
		s.config.Note("warning: the files cannot be listed, which will be tried again: " + failure)
	case failure == "" && s.toldFailure != "":
		s.config.Note("the files can be listed again")
	case failure == "" && len(s.listed) == 0 && !s.toldEmpty && s.cursor.Files == 0:
		s.config.Note(describeEmpty(s.config.Paths))
		s.toldEmpty = true
	}
	s.toldFailure = failure
	return nil
}
