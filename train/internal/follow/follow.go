// Package follow says what the trainer needs of a log that never ends. Package files follows a folder, and package kafka a topic.
//
// On the coordinator a [Source] cuts what arrives into ranges. The trainer stores each range before it schedules it, and only then does
// the source move past it. On a worker a [Reader] turns a range into rows, and gives the same rows each time or fails.
package follow

import (
	"context"
	"time"

	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
)

// RangeRows is about the most rows that a source puts in a range. One that cannot be divided may have more.
const RangeRows = 4096

// Range is a part of a log. It is stored with the job, so its field names are stored keys.
type Range struct {
	// Where says which rows these are, in a form that only the source and its reader know. It carries its own version.
	Where []byte
	// Rows is how many there are at most, bad ones included.
	Rows int64
	// Arrived is when the oldest of them reached the log.
	Arrived time.Time
}

// Arrival is what a source has found beyond its cursor.
type Arrival struct {
	// Ranges are in the order of the log. There may be none, if only the cursor moves.
	Ranges []Range
	// Change moves the cursor past them.
	Change []byte
}

// Source is a log and a job's place in it. Only Describe may be called while another method runs.
type Source interface {
	// Apply, Snapshot and Restore make it a coordinator.Cursor.
	Apply(change []byte) error
	Snapshot() ([]byte, error)
	Restore(snapshot []byte) error

	// Sample returns files that hold the oldest rows of the log, from which an encoding can be learned. It waits until there is one,
	// and returns more as more arrives, up to a bound. It does not move the cursor, so those rows are trained on too.
	Sample(ctx context.Context) ([]dataset.Listed, error)
	// Next waits for something beyond the cursor, and returns a bounded amount of it. It does not move the cursor.
	// It outlasts an outage of the log, which Describe then shows, so its error ends the job.
	Next(ctx context.Context, enc *feature.Encoding) (Arrival, error)
	// Describe fills in the source's part of the status, given the stored ranges that are unfinished and those that a restore could need.
	Describe(status *job.Following, unfinished, uncovered []Range)
	Close() error
}

// Reader reads ranges on a worker. It is safe for concurrent use.
type Reader interface {
	Read(ctx context.Context, r Range) (Rows, error)
	Close() error
}

// Rows are those of a range.
type Rows struct {
	// Good has the usable rows with their labels, in the order of the log.
	Good *feature.Rows
	// Places is nil if every read gives the same rows. Otherwise it has a rising number below Range.Rows for each good row,
	// which is the same on every read. Batches are cut by it, so a row that vanishes moves no other to another push.
	Places []int32
	// Lost counts the rows that the log no longer has, and that the job may pass over.
	// LostFiles says which they are, if they were in files.
	Lost      int64
	LostFiles []string
	// Bad counts the others, and FirstBad names the first few.
	Bad      int64
	FirstBad []dataset.RowError
}
