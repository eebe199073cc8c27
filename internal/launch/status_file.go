package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

// ReadStatus reads the status of the job in a folder, which may be an s3:// URL.
func ReadStatus(dir string) (Status, error) {
	var s Status
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	wasFree := folderFree(dir)
	data, err := storage.Read(ctx, storage.Open(dir), jobdir.StatusFile)
	if errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("%s holds no job: %w", dir, err)
	} else if err != nil {
		return s, err
	}
	if s, err = parseStatus(dir, data); err != nil {
		return s, err
	}
	m := mediumOf(dir)
	// The lock is checked before and after the read, as a job may start or end in between.
	writerGone := m.holdsLogsAndLock && s.Host == hostname() && wasFree && folderFree(dir)
	s.stale = !s.Ended() && (writerGone || time.Since(s.Updated) > m.staleAfter)
	return s, nil
}

func parseStatus(dir string, data []byte) (s Status, err error) {
	path := storage.Join(dir, jobdir.StatusFile)
	if err := json.Unmarshal(data, &s); err != nil {
		return s, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if s.Version != jobdir.StatusVersion {
		return Status{}, fmt.Errorf("%s has format version %d, and this build reads version %d", path, s.Version, jobdir.StatusVersion)
	}
	return s, nil
}

func hostname() string {
	name, _ := os.Hostname()
	return name
}

func (s Status) write(owned records.Owned) error {
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	return s.writeWithin(ctx, owned)
}

// writeWithin replaces the file atomically. It syncs only the status of a job that has ended, as any other is soon replaced.
func (s Status) writeWithin(ctx context.Context, owned records.Owned) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if !s.Ended() {
		ctx = storage.Unsynced(ctx)
	}
	return storage.Write(ctx, owned, jobdir.StatusFile, append(data, '\n'))
}

// inheritedStatus returns the status that a new run starts with, which keeps the earlier run's progress on show.
func inheritedStatus(dir string) Status {
	earlier, _ := ReadStatus(dir)
	s := Status{
		State: stateStarting, Restarts: earlier.Restarts, Progress: earlier.Progress, Training: earlier.Training, Trials: earlier.Trials,
		Following: earlier.Following,
	}
	if !earlier.Ended() {
		s.ConfigError = earlier.ConfigError
	}
	return s
}

// recordIfFree records a failure to start, unless the folder is another process's, or has a status that must stay.
// The failure is on standard error either way.
func recordIfFree(dir string, failure error) {
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	if jobdir.CheckUsable(ctx, dir) != nil {
		return
	}
	if s, err := ReadStatus(dir); err == nil && !s.Ended() && !s.stale {
		return
	}
	unlock, err := lockFolder(dir, exclusive)
	if err != nil {
		return
	}
	defer unlock()
	if earlier, err := findEarlierRun(ctx, dir); err != nil || earlier.outlives(failure, beforeProgram) {
		return
	}
	s := inheritedStatus(dir)
	s.end(failure)
	_ = s.stamped().write(records.Own(dir, records.Proof{}))
}
