package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

// Cursor is coordinator.Cursor, which describes it.
type Cursor interface {
	Apply(change []byte) error
	Snapshot() ([]byte, error)
	Restore(snapshot []byte) error
}

// Journal says how often an entry of a feed's journal has a base, after which the earlier entries are deleted.
type Journal struct {
	// Entries is the usual number from one base to the next, and four times as many is the most. The default is 128.
	Entries uint64
}

func (j Journal) entries() uint64 { return cmp.Or(j.Entries, 128) }

// Feed is a pass with no end: the pieces that a restore could need, which of them have finished, and the journal that stores them.
// Append and its cursor belong to one goroutine at a time. The other methods are safe for concurrent use.
//
// A piece is stored before it is scheduled, and a new generation reads the journal only after it has fenced the servers.
// So it finds every piece that has pushed. It then stores all that it found as its own entry 0, and from there on
// nobody reads what an older generation still adds. Those pieces never ran, so the cursor comes to their data again.
type Feed struct {
	manager *Manager
	stream  ledger.Stream
	cursor  Cursor

	// These belong to Append. entries counts this generation's.
	entries uint64
	// baseBytes is the size of the latest base, and addedBytes that of the entries since.
	baseBytes, addedBytes int
	// broken is set once the journal and the cursor may disagree.
	broken error

	mu sync.Mutex
	// since is the latest entry that has a base.
	since uint64
	// pieces starts with number first. Every checkpoint that could be restored has those before it.
	first  uint64
	pieces []*pb.FeedPiece
	bytes  int
	// finished has no number beyond the pieces.
	finished ledger.Ranges
}

// OpenFeed finds or begins the feed of a stream, and moves a new cursor to its end. A generation opens a feed once.
func (s *Manager) OpenFeed(ctx context.Context, stream ledger.Stream, cursor Cursor) (*Feed, error) {
	f := &Feed{manager: s, stream: stream, cursor: cursor, finished: slices.Clone(s.Finished(stream))}
	if err := s.Folder.ReadJournal(ctx, stream, f.replay); err != nil {
		if fault.HasReason(err, fault.CheckpointsDamaged) {
			return nil, errJournal(fault.From(err, fault.Node{}).Message)
		}
		return nil, err
	}
	if missing := f.finished.NextAbsent(0); missing < f.first {
		return nil, errJournal(fmt.Sprintf("the parameters lack piece %d, which is no longer stored", missing))
	}
	if last := len(f.finished) - 1; last > 0 && f.finished[last] > f.stored() {
		return nil, errJournal(fmt.Sprintf("the parameters have piece %d, but its entry in records/feed-* is missing", f.finished[last]-1))
	}
	if err := f.store(ctx, &pb.FeedEntry{}); err != nil {
		return nil, err
	}
	return f, s.exclusively(ctx, func(ctx context.Context) error {
		s.feeds.Store(new(append(slices.Clip(s.openFeeds()), f)))
		if s.prune(ctx) {
			s.deleteEndedFeeds(ctx)
		}
		return nil
	})
}

func errJournal(what string) error {
	return fault.Because(fault.CheckpointsDamaged, codes.DataLoss,
		"%s, so the feed cannot count exactly: put back a good copy of the job's folder, or use another folder to start again", what)
}

func (f *Feed) replay(name records.Entry, entry *pb.FeedEntry) (err error) {
	if base := entry.Base; base != nil {
		f.first = base.First
		f.add(base.Pieces)
		err = f.cursor.Restore(base.Cursor)
	}
	if err == nil && name.Number > 0 {
		f.add(entry.Pieces)
		err = f.cursor.Apply(entry.Change)
	}
	if err != nil && fault.From(err, fault.Node{}).Reason == "" {
		return fault.Because(fault.Incompatible, codes.FailedPrecondition, "the feed's cursor refuses %s: %v", name, err)
	}
	return err
}

// Append stores pieces with the change that moves the cursor past them, applies that change, and only then offers the pieces.
// Any error is final for this generation: the entry may have been stored all the same, and only the next can tell.
func (f *Feed) Append(ctx context.Context, change []byte, pieces [][]byte) error {
	if f.broken != nil {
		return f.broken
	}
	entry := &pb.FeedEntry{Change: change}
	for i, data := range pieces {
		entry.Pieces = append(entry.Pieces, &pb.FeedPiece{Data: data, Last: i == len(pieces)-1})
	}
	if f.broken = f.store(ctx, entry); f.broken != nil {
		return f.broken
	}
	if err := f.cursor.Apply(change); err != nil {
		f.broken = errCursor("cannot apply a change", err)
		return f.broken
	}
	f.add(entry.Pieces)
	return nil
}

// errCursor makes a [fault.Error] of a cursor's error, so that it is not taken for the storage's.
func errCursor(what string, err error) error {
	return fault.From(fmt.Errorf("the feed's cursor %s: %w", what, err), fault.Node{})
}

// baseDue keeps the entries since a base few, and not much larger than that base. It puts off a base that is large
// beside them, so that rewriting it does not become the job's main work.
func (f *Feed) baseDue() bool {
	usual, run := f.manager.Journal.entries(), f.entries-f.since
	switch {
	case f.entries == 0, run >= 4*usual, f.addedBytes >= max(f.baseBytes, 1<<20):
		return true
	case run >= usual:
		return 8*f.addedBytes >= f.baseBytes
	}
	return false
}

// store writes the next entry, with a base if one is due.
func (f *Feed) store(ctx context.Context, entry *pb.FeedEntry) error {
	entry.Since = f.since
	if f.baseDue() {
		snapshot, err := f.cursor.Snapshot()
		if err != nil {
			return errCursor("cannot make a snapshot", err)
		}
		f.mu.Lock()
		entry.Base, entry.Since = &pb.FeedEntry_Base{Cursor: snapshot, First: f.first, Pieces: slices.Clone(f.pieces)}, f.entries
		f.baseBytes, f.addedBytes = len(snapshot)+f.bytes, 0
		f.mu.Unlock()
	}
	// A caller that gave up in mid-write would not know what is stored, so only the end of the process does.
	if err := f.manager.Folder.AddEntry(cmp.Or(f.manager.Life, context.WithoutCancel(ctx)), f.stream, f.entries, entry); err != nil {
		return err
	}
	f.entries++
	// A file takes about a block of the disk, however little it holds.
	f.addedBytes += 4096 + len(entry.Change) + bytesOf(entry.Pieces)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.since = entry.Since
	return nil
}

// Rebased reports whether the latest entry has a base, which gives [Manager.SweepFeeds] something to do. It belongs to Append's goroutine.
func (f *Feed) Rebased() bool { return f.since+1 == f.entries }

func (f *Feed) add(pieces []*pb.FeedPiece) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pieces = append(f.pieces, pieces...)
	f.bytes += bytesOf(pieces)
}

func bytesOf(pieces []*pb.FeedPiece) (bytes int) {
	for _, piece := range pieces {
		bytes += len(piece.Data)
	}
	return bytes
}

func (f *Feed) stored() uint64 { return f.first + uint64(len(f.pieces)) }

// Next returns the first piece from a number on that has not finished, and whether it has been stored yet.
func (f *Feed) Next(from uint64) (piece uint64, stored bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	piece = f.finished.NextAbsent(from)
	return piece, piece < f.stored()
}

// RoundEnd returns the end of the round that starts with a stored piece. It depends only on the journal, so it is the same after a restart.
func (f *Feed) RoundEnd(from, size uint64) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	end := from + 1
	for end-from < size && !f.pieces[end-1-f.first].Last {
		end++
	}
	return end
}

// Piece returns a stored piece that has not been passed to Finish.
func (f *Feed) Piece(number uint64) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pieces[number-f.first].Data
}

// Finish notes that a range of pieces has finished, or in sync mode that their round is committed.
func (f *Feed) Finish(from, to uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.finished.Add(from, to)
}

// FeedState is a feed at one moment.
type FeedState struct {
	// Uncovered are the pieces from number First on, and Bytes is their size. They must not be changed.
	First     uint64
	Uncovered []*pb.FeedPiece
	Bytes     int
	// Finished has every number below First.
	Finished ledger.Ranges
}

// Stored counts the pieces so far.
func (s FeedState) Stored() uint64 { return s.First + uint64(len(s.Uncovered)) }

// Unfinished counts the stored pieces that have not finished.
func (s FeedState) Unfinished() int {
	count := s.Stored()
	for i := 0; i < len(s.Finished); i += 2 {
		count -= s.Finished[i+1] - s.Finished[i]
	}
	return int(count)
}

// State returns the feed's present state.
func (f *Feed) State() FeedState {
	f.mu.Lock()
	defer f.mu.Unlock()
	return FeedState{First: f.first, Uncovered: slices.Clip(f.pieces), Bytes: f.bytes, Finished: slices.Clone(f.finished)}
}
