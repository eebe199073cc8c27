package train

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
)

// Live is the model of a job's folder, which moves to each new version as the job publishes it. It needs no cluster, and is safe for
// concurrent use.
type Live struct{}

// WatchOptions say which versions a [Live] uses.
type WatchOptions struct {
	// Version pins one, unless it is 0.
	Version int64
	// Log gets a line for each version that is passed over. It may be nil.
	Log *zap.Logger
}

// ErrNoVersion is what a [Live] returns until its folder has a model.
var ErrNoVersion = errors.New("the job has published no version yet")

// Watch opens the model of a finished job, or the latest good version of one that follows a stream, and then watches for later ones.
// A job that has no model yet is not an error. Only the opening is bounded by ctx.
func Watch(ctx context.Context, dir string, options WatchOptions) (*Live, error) {
	return nil, errors.New("SKELETON")
}

// Close ends the watch, and frees the weights once no request uses them.
func (l *Live) Close() error { return nil }

// LiveState says what a [Live] serves.
type LiveState struct {
	// Version is 0 until there is a model. That of a finished job is 1.
	Version int64
	// At is when the version was cut, and Examples is how many it has learned from at least.
	At       time.Time
	Examples int64
	// Problem says why a later version is not in use, or why the folder cannot be read.
	Problem string
	// Loaded and Refused count the versions that were moved to, and those that were passed over.
	Loaded, Refused int64
	// Inputs and Outputs have only names and kinds. Inputs are the columns that the model reads.
	Inputs, Outputs []Column
	// Ranks says that the model can give top items.
	Ranks bool
}

// State is quick enough for each request. Its slices must not be changed.
func (l *Live) State() LiveState { return LiveState{} }

// Kind says which field of a [Column] has its values.
type Kind int

// The kinds of column. Float32 uses Floats, for values that have only so many digits.
const (
	Text Kind = iota
	Int
	Uint
	Float32
	Float64
	Bool
)

// Column is the cells of one column, for some rows. Any column may come as text. A NaN is a missing cell.
type Column struct {
	Name   string
	Kind   Kind
	Text   []string
	Ints   []int64
	Uints  []uint64
	Floats []float64
	Bools  []bool
	// Ends is nil unless each cell is a list. The values of row i then end at Ends[i].
	Ends []int
}

// Scores are the answer to one request.
type Scores struct {
	// Version scored every row.
	Version int64
	// Columns are those of muster predict, or of muster recommend.
	Columns []Column
	// Keys counts the ids that were looked up, and Unseen those of them that the model has no row for.
	Keys, Unseen int
}

// Score scores rows. A column of one cell stands for every row, and is encoded and looked up once.
// An error in the request has the gRPC code InvalidArgument, and names the column and the row.
func (l *Live) Score(ctx context.Context, columns []Column) (Scores, error) {
	return Scores{}, errors.New("SKELETON")
}

// Recommend returns a retrieval model's top items for each row, leaving out the items to exclude.
func (l *Live) Recommend(ctx context.Context, columns []Column, top int, exclude []string) (Scores, error) {
	return Scores{}, errors.New("SKELETON")
}
