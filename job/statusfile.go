package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/folder"
	"github.com/muster/muster/internal/storage"
)

const (
	statusFile    = "status.json"
	statusVersion = 1
	// The status is rewritten every statusEvery, and is stale after staleAfter.
	statusEvery, staleAfter = 500 * time.Millisecond, 5 * time.Second
	// On S3 each write is paid for.
	remoteStatusEvery, remoteStaleAfter = 2 * time.Second, 30 * time.Second
)

// ReadStatus reads the status of the job in a folder, which may be an s3:// URL.
func ReadStatus(dir string) (Status, error) {
	var s Status
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	wasFree := folderFree(dir)
	path := storage.Join(dir, statusFile)
	data, err := storage.Read(ctx, storage.Open(dir), statusFile)
	if errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("%s holds no job: %w", dir, err)
	} else if err != nil {
		return s, err
	}
	if err := json.Unmarshal(data, &s); err != nil {
		return s, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if s.Version != statusVersion {
		return Status{}, fmt.Errorf("%s has format version %d, and this build reads version %d", path, s.Version, statusVersion)
	}
	if storage.Remote(dir) {
		s.stale = !s.Ended() && time.Since(s.Updated) > remoteStaleAfter
	} else {
		s.stale = !s.Ended() && (time.Since(s.Updated) > staleAfter || s.Host == hostname() && wasFree && folderFree(dir))
	}
	return s, nil
}

func hostname() string {
	name, _ := os.Hostname()
	return name
}

func (s Status) write(dir string) error {
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	return s.writeWithin(ctx, dir)
}

// writeWithin replaces the file atomically. Only a last state is worth a sync.
func (s Status) writeWithin(ctx context.Context, dir string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if data = append(data, '\n'); storage.Remote(dir) {
		return storage.Write(ctx, storage.Open(dir), statusFile, data)
	}
	draft := filepath.Join(dir, fmt.Sprintf(".%s-%d", statusFile, os.Getpid()))
	file, err := os.Create(draft)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && s.Ended() {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(draft, filepath.Join(dir, statusFile))
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}

// inheritedStatus is what a new run shows until it knows better.
func inheritedStatus(dir string) Status {
	earlier, _ := ReadStatus(dir)
	s := Status{State: stateStarting, Restarts: earlier.Restarts, Progress: earlier.Progress, Trials: earlier.Trials}
	if !earlier.Ended() {
		s.ConfigError = earlier.ConfigError
	}
	return s
}

// recordIfFree records a failure to start, unless the folder is another process's.
func recordIfFree(dir string, failure error) {
	earlier, err := ReadStatus(dir)
	if err == nil && !earlier.Ended() && !earlier.stale {
		return
	}
	if _, unread := errors.AsType[*fs.PathError](err); unread && storage.Remote(dir) && !errors.Is(err, fs.ErrNotExist) {
		return
	}
	if unlock, err := lockFolder(dir, exclusive); err == nil {
		defer unlock()
		s := inheritedStatus(dir)
		s.end(failure)
		// The failure is on standard error either way.
		_ = s.stamped().write(dir)
	}
}

// standIn writes the status between coordinators. One that has claimed its generation writes its own.
func (s Status) standIn(ctx context.Context, dir string, vacant bool) {
	latest, err := folder.Latest(ctx, storage.Open(dir))
	if err == nil && (vacant || int(latest) <= s.Restarts+1) {
		// The next coordinator reports a folder that cannot be written.
		_ = s.writeWithin(ctx, dir)
	}
}
