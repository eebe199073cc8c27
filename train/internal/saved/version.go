package saved

import (
	"context"
	"errors"
	"time"
)

// Version describes one published state of a model.
type Version struct {
	// Number counts from 1, and rises for the life of the job's folder, through rollbacks too.
	Number int64
	// Chain is the number of the full version that this one builds on, which for a full version is its own.
	// Any other version holds the changes since version Number-1.
	Chain int64
	// Job tells this job's versions from those of an earlier job in the same folder.
	Job string
	// At is when it was cut, and Examples is how many it has learned from at least.
	At       time.Time
	Examples int64
}

// Change is what a version does to one parameter. A dense variable has only Values, which are all of it.
type Change struct {
	// Evicted keys go first. Then the rows of Keys are set, so a key that is in both stays.
	Evicted []uint64
	Weights
}

// Versions returns the numbers of the versions in a job's folder, in rising order. It reads none of them.
func Versions(ctx context.Context, dir string) ([]int64, error) { return nil, errors.New("SKELETON") }

// ReadVersion reads a version's manifest. One that has not been committed gives fs.ErrNotExist.
func ReadVersion(ctx context.Context, dir string, number int64) (*Version, error) {
	return nil, errors.New("SKELETON")
}

// OpenVersion is [Open] for a version, whose chain it reads and checks.
func OpenVersion(ctx context.Context, dir string, v *Version) (*Model, error) {
	return nil, errors.New("SKELETON")
}

// Changes reads and checks what a version that is not full does to each parameter of the version before it.
// All the versions of a chain have one description.
func (m *Model) Changes(ctx context.Context, dir string, v *Version) ([]Change, error) {
	return nil, errors.New("SKELETON")
}
