package recovery

import (
	"context"
	"math"
	"slices"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

func (s *Manager) openFeeds() []*Feed {
	if feeds := s.feeds.Load(); feeds != nil {
		return *feeds
	}
	return nil
}

// feedsIn returns the pieces of each open feed that every partition had trimmed at a survey. Any later copy of the partitions has them.
func (s *Manager) feedsIn(survey []*pb.ControlReply) (feeds []*pb.Stream) {
	open := s.openFeeds()
	if len(open) == 0 {
		return nil
	}
	for _, stream := range progressOf(survey) {
		if slices.ContainsFunc(open, func(f *Feed) bool { return f.stream == ledger.StreamOf(stream) }) {
			feeds = append(feeds, &pb.Stream{Group: stream.Group, Id: stream.Id, Finished: stream.Finished})
		}
	}
	return feeds
}

// coverFeeds lets each feed forget the pieces that every kept checkpoint has. The others must have been deleted.
func (s *Manager) coverFeeds(ctx context.Context) error {
	// With no checkpoint that is sure to be there, a restore starts from the seed and needs every piece.
	if len(s.openFeeds()) == 0 || len(s.checkpoints) == 0 {
		return nil
	}
	// A successor may have adopted older checkpoints than these, and has yet to read the journal.
	if superseded, err := s.Folder.Superseded(ctx); superseded || err != nil {
		return err
	}
	for _, f := range s.openFeeds() {
		covered := uint64(math.MaxUint64)
		for _, footprint := range s.footprints {
			covered = min(covered, footprint.covers(f.stream))
		}
		f.forget(covered)
	}
	return nil
}

// covers returns the first piece of a feed that a restore of the checkpoint may have to run.
func (f footprint) covers(feed ledger.Stream) uint64 {
	for _, stream := range f.feeds {
		if ledger.StreamOf(stream) == feed {
			return ledger.Ranges(stream.Finished).NextAbsent(0)
		}
	}
	return 0
}

// forget drops the pieces below a number.
func (f *Feed) forget(covered uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The servers can hear that a piece has finished before the feed does, whose caller still needs it then.
	covered = min(covered, f.finished.NextAbsent(0))
	if covered <= f.first {
		return
	}
	f.first, f.pieces = covered, slices.Clone(f.pieces[covered-f.first:])
	f.bytes = bytesOf(f.pieces)
}

// SweepFeeds deletes the entries that come before each open feed's latest base. It takes no lock, so nothing waits for it.
func (s *Manager) SweepFeeds(ctx context.Context) {
	since := map[ledger.Stream]uint64{}
	for _, f := range s.openFeeds() {
		f.mu.Lock()
		since[f.stream] = f.since
		f.mu.Unlock()
	}
	s.deleteEntries(ctx, func(e records.Entry) bool {
		base, open := since[e.Feed]
		return open && (e.Generation < s.Folder.Generation || e.Number < base)
	})
}

// deleteEndedFeeds deletes the journals of the groups that have ended, and that no restore would bring back.
func (s *Manager) deleteEndedFeeds(ctx context.Context) {
	groups := slices.Clone(s.catalog.Groups)
	for _, footprint := range s.footprints {
		groups = append(groups, footprint.groups...)
	}
	s.deleteEntries(ctx, func(e records.Entry) bool {
		return e.Feed.Group != 0 && !slices.ContainsFunc(groups, func(g *pb.Group) bool { return g.Id == e.Feed.Group })
	})
}

func (s *Manager) deleteEntries(ctx context.Context, obsolete func(records.Entry) bool) {
	if err := s.Folder.DeleteEntries(ctx, obsolete); err != nil && ctx.Err() == nil {
		s.Log.Warn("old entries of a feed's journal could not be removed", zap.Error(err))
	}
}
