package coordinator

import (
	"context"
	"errors"

	"github.com/muster/muster/closure"
)

var errUnwritten = errors.New("SKELETON: the feed is not written yet")

// Cursor is how far a [Feed] has read its source. It changes only through Apply and Restore, so a new coordinator arrives at the same place.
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
type Feed[P any] struct{}

// OpenFeed finds or begins the feed of a name in c's group, and moves the cursor to the end of what is stored.
func OpenFeed[P any](ctx context.Context, c *Coordinator, name string, cursor Cursor) (*Feed[P], error) {
	return nil, errUnwritten
}

// Append stores pieces, which may be none, together with the change that moves the cursor past them, and then applies that change.
// It blocks while many pieces wait, and never waits for a checkpoint. One goroutine at a time may call it, while [RunFeed] runs.
func (f *Feed[P]) Append(ctx context.Context, change []byte, pieces ...P) error { return errUnwritten }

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
func (f *Feed[P]) Progress() FeedProgress[P] { return FeedProgress[P]{} }

// FeedOptions say how a feed's pieces run.
type FeedOptions struct {
	// Round is as in a [Pass], but a round also ends with the last piece of an Append, so none waits for data.
	Round int
	// Rate is as in a [Pass].
	Rate func(piece int) float32
}

// RunFeed runs f on each piece, oldest first, and waits when there is none. It returns only when a piece fails or ctx ends.
// Its functions are called as those of [RunPass] are.
func RunFeed[P, A, R any](
	ctx context.Context, feed *Feed[P], options FeedOptions, f *closure.Func[A, R],
	args func(piece int, stored P) A, seen func(piece int, stored P, result R),
) error {
	return errUnwritten
}
