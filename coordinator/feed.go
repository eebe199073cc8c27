package coordinator

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/internal/closures"
	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
)

// Cursor is how far a [Feed] has read its source. It changes only through Apply and Restore, so a new coordinator arrives
// at the same place. Only [OpenFeed] and [Feed.Append] call its methods, from their caller's goroutine.
type Cursor interface {
	// Apply moves the cursor by a change that the feed has stored.
	Apply(change []byte) error
	// Snapshot sums up all the changes so far, so that the feed can delete them.
	Snapshot() ([]byte, error)
	// Restore returns a new cursor to a snapshot.
	Restore(snapshot []byte) error
}

// Feed is a pass with no end. Its pieces are numbered from 0, and each is stored before it is scheduled. P is plain data that says
// what a piece stands for, such as a range of a log.
//
// Stored pieces never roll back: after a restore, those that the checkpoint lacks run again under the same numbers.
type Feed[P any] struct {
	feed *coord.Feed

	mu sync.Mutex
	// decoded saves Progress from decoding a piece twice. It starts with number first.
	first   uint64
	decoded []P
}

// OpenFeed finds or begins the feed of a name in c's group, and moves the cursor to the end of what is stored.
// A run of the job opens a feed once, and runs it once.
func OpenFeed[P any](ctx context.Context, c *Coordinator, name string, cursor Cursor) (*Feed[P], error) {
	if _, err := closures.Shape(reflect.TypeFor[P]()); err != nil {
		return nil, fault.New(codes.InvalidArgument, "the pieces of feed %.40q cannot be stored: %v", name, err)
	}
	feed, err := c.group().OpenFeed(ctx, name, cursor)
	if err != nil {
		return nil, err
	}
	f := &Feed[P]{feed: feed}
	if err := f.decode(feed.State()); err != nil {
		return nil, fault.Because(fault.Incompatible, codes.FailedPrecondition, "the pieces of feed %q are of another type: %v", name, err)
	}
	return f, nil
}

// Append stores pieces, which may be none, together with the change that moves the cursor past them, and then applies that change.
// One goroutine at a time may call it, while [RunFeed] runs. Once that has returned, Append returns its error.
//
// It blocks while about a thousand pieces are unfinished. It does not wait for a checkpoint, unless the uncovered pieces reach
// 131,072 or 64 MiB. From half of that on the job takes checkpoints of its own accord, so it waits only if they fail or fall behind.
//
// If ctx ends the wait, nothing is stored. After an error of the storage or the cursor, every later call fails,
// because only a restart can tell what was stored.
func (f *Feed[P]) Append(ctx context.Context, change []byte, pieces ...P) (err error) {
	encoded := make([][]byte, len(pieces))
	for i, piece := range pieces {
		if encoded[i], err = codec.Encode(piece); err != nil {
			return err
		}
	}
	return f.feed.Append(ctx, change, encoded)
}

// FeedProgress says how far a feed has come.
type FeedProgress[P any] struct {
	// Stored counts the pieces so far.
	Stored int
	// Unfinished are the stored pieces that have not finished, in order.
	Unfinished []P
	// Uncovered are those that a restore of any kept checkpoint could run again, in order. They include the unfinished ones.
	Uncovered []P
}

// Progress may be called from any goroutine.
func (f *Feed[P]) Progress() FeedProgress[P] {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.feed.State()
	// OpenFeed has decoded the pieces that it found, and Append has encoded the others from this type.
	_ = f.decode(state)
	progress := FeedProgress[P]{Stored: int(state.Stored()), Uncovered: slices.Clone(f.decoded)}
	for n := state.Finished.NextAbsent(state.First); n < state.Stored(); n = state.Finished.NextAbsent(n + 1) {
		progress.Unfinished = append(progress.Unfinished, f.decoded[n-f.first])
	}
	return progress
}

// decode brings the decoded pieces up to a state, and returns the first error.
func (f *Feed[P]) decode(state recovery.FeedState) (failure error) {
	f.decoded, f.first = slices.Delete(f.decoded, 0, min(int(state.First-f.first), len(f.decoded))), state.First
	for _, stored := range state.Uncovered[len(f.decoded):] {
		piece, err := codec.Decode[P](stored.Data)
		f.decoded, failure = append(f.decoded, piece), cmp.Or(failure, err)
	}
	return failure
}

// FeedOptions say how a feed's pieces run.
type FeedOptions struct {
	// Round is as in a [Pass], but a round also ends with the last piece of an Append, so none waits for data.
	// It must be the same on every run of the job.
	Round int
	// Rate is as in a [Pass].
	Rate func(piece int) float32
	// Ahead, unless it is nil, keeps the pieces closer to their order: none starts while one that lies this many or more before it is
	// unfinished. So with 1 they run one by one. It is asked before each piece, and has no effect on rounds.
	Ahead func() int
}

// RunFeed runs f on each piece, oldest first, and waits when there is none. It returns only when a piece fails or ctx ends.
// Its functions are called as those of [RunPass] are.
func RunFeed[P, A, R any](
	ctx context.Context, feed *Feed[P], options FeedOptions, f *closure.Func[A, R],
	args func(piece int, stored P) A, seen func(piece int, stored P, result R),
) error {
	work := coord.Work{Function: (*closures.Function)(f)}
	work.Args = func(piece int) ([]byte, error) {
		stored, err := codec.Decode[P](feed.feed.Piece(piece))
		if err != nil {
			return nil, err
		}
		return codec.Encode(args(piece, stored))
	}
	if seen != nil {
		work.Result = decoding(func(piece int, result R) error {
			stored, err := codec.Decode[P](feed.feed.Piece(piece))
			if err == nil {
				seen(piece, stored, result)
			}
			return err
		})
	}
	return feed.feed.Run(ctx, options.Round, options.Rate, options.Ahead, work)
}
