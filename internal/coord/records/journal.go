package records

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

const entryFormat = records + "/feed-%016x-%016x-%08d-%012d"

// Entry names an entry of a feed's journal. Each generation numbers its own from 0.
type Entry struct {
	Feed               ledger.Stream
	Generation, Number uint64
}

func (e Entry) String() string {
	return fmt.Sprintf(entryFormat, e.Feed.Group, e.Feed.ID, e.Generation, e.Number)
}

// entryOf also knows the draft of an entry.
func entryOf(name string) (e Entry, ok bool) {
	if !strings.HasPrefix(name, records+"/feed-") {
		return e, false
	}
	_, err := fmt.Sscanf(name, entryFormat, &e.Feed.Group, &e.Feed.ID, &e.Generation, &e.Number)
	return e, err == nil
}

// AddEntry stores an entry of this generation. After an error it may yet appear, so no other may follow it.
func (f *Folder) AddEntry(ctx context.Context, feed ledger.Stream, number uint64, entry *pb.FeedEntry) error {
	data, err := encode(entry)
	if err != nil {
		return err
	}
	return f.store.Create(ctx, Entry{feed, f.Generation, number}.String(), data)
}

// ReadJournal calls use with the entries that make up a feed, from the latest base on. They are those of the
// latest earlier generation that stored any, since its entry 0 sums up all that it took from its predecessors.
func (f *Folder) ReadJournal(ctx context.Context, feed ledger.Stream, use func(Entry, *pb.FeedEntry) error) error {
	names, err := f.store.List(ctx, records)
	if err != nil {
		return err
	}
	var last Entry
	for _, name := range names {
		if e, ok := entryOf(name); ok && e.Feed == feed && e.Generation < f.Generation && name == e.String() {
			last = e
		}
	}
	if last.Generation == 0 {
		return nil
	}
	final, err := f.readEntry(ctx, last)
	if err != nil {
		return err
	}
	// The others are read by their numbers, because a listing can miss a file that appears while it is made.
	for e := (Entry{feed, last.Generation, final.Since}); e.Number < last.Number; e.Number++ {
		entry, err := f.readEntry(ctx, e)
		if err != nil {
			return err
		}
		if err := use(e, entry); err != nil {
			return err
		}
	}
	return use(last, final)
}

func (f *Folder) readEntry(ctx context.Context, e Entry) (*pb.FeedEntry, error) {
	var entry pb.FeedEntry
	err := read(ctx, f.store, e.String(), &entry)
	if errors.Is(err, fs.ErrNotExist) {
		err = fault.Because(fault.CheckpointsDamaged, codes.DataLoss, "%s is missing", e)
	}
	return &entry, err
}

// DeleteEntries deletes the obsolete entries of this generation and earlier ones. It does nothing once a successor exists, which
// may be reading them. So what made an entry obsolete must be stored before the call, and then every later successor finds it.
func (f *Folder) DeleteEntries(ctx context.Context, obsolete func(Entry) bool) error {
	return f.deleteRecords(ctx, func(name string) bool {
		e, ok := entryOf(name)
		return ok && e.Generation <= f.Generation && obsolete(e)
	})
}
