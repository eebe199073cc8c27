package train

import (
	"context"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/ps"
)

// laterVersionTries is how many later versions a warm start tries, each of which may be pruned in its turn.
const laterVersionTries = 3

// laterVersion is what a warm start loads in place of the version that it chose. Its field names are stored keys.
type laterVersion struct {
	Version  int64
	Checksum uint32
	Rows     []int
}

func (f *fitting) storedLaterVersion() coordinator.State[laterVersion] {
	return coordinator.NewState[laterVersion](f.c, "train/later-version")
}

func (o *origin) sameSeries(other *origin) bool { return o.Series != "" && o.Series == other.Series }

// recallVersion moves an origin to the version that an earlier start has turned to, if one has.
func (f *fitting) recallVersion(o *origin) error {
	later, found, err := f.storedLaterVersion().Load()
	if found {
		o.Version, o.Checksum, o.Rows = later.Version, later.Checksum, later.Rows
	}
	return err
}

// outlastPruning takes the outcome of loading a published version, whose job may have deleted it and its checkpoint since they were
// chosen, as after a long scan or a pause. It then loads the latest version, and moves the origin to that and to the newest checkpoint.
//
// The later version overwrites all that was loaded of the earlier one, except for rows that have been evicted between the two.
func (f *fitting) outlastPruning(ctx context.Context, o *origin, transfers []transfer, failure error) error {
	for try := 0; try < laterVersionTries && fault.HasReason(failure, reasonBadModel); try++ {
		latest, err := readOrigin(ctx, o.Dir)
		if err != nil {
			return err
		}
		if !o.sameSeries(latest) || latest.Version <= o.Version {
			return failure
		}
		f.note("version %d can no longer be read, so going on from version %d", o.Version, latest.Version)
		// This is stored first, as a worker that still has the earlier version open must not go on with it after a restart.
		if err := f.storedLaterVersion().Store(ctx, laterVersion{latest.Version, latest.Checksum, latest.Rows}); err != nil {
			return err
		}
		if err := f.recallVersion(o); err != nil {
			return err
		}
		failure = o.loadWeights(ctx, f.c, transfers)
	}
	if failure != nil {
		return failure
	}
	// If the folder cannot be listed, carryState says what is wrong with the checkpoint that was chosen.
	if newest, err := ps.NewestCheckpoint(ctx, o.Dir); err == nil {
		o.Checkpoint = newest
	}
	return nil
}
