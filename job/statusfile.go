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
)

// ReadStatus reads the status of the job in a folder.
func ReadStatus(dir string) (Status, error) {
	var s Status
	wasFree := folderFree(dir)
	path := filepath.Join(dir, statusFile)
	data, err := os.ReadFile(path)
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
	s.stale = !s.ended() && (time.Since(s.Updated) > staleAfter || s.Host == hostname() && wasFree && folderFree(dir))
	return s, nil
}

func hostname() string {
	name, _ := os.Hostname()
	return name
}

// write replaces the file atomically. Only a last state is worth a sync.
func (s Status) write(dir string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	draft := filepath.Join(dir, fmt.Sprintf(".%s-%d", statusFile, os.Getpid()))
	file, err := os.Create(draft)
	if err != nil {
		return err
	}
	if _, err = file.Write(append(data, '\n')); err == nil && s.ended() {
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
	if !earlier.ended() {
		s.ConfigError = earlier.ConfigError
	}
	return s
}

// recordIfFree records a failure to start, unless the folder is another process's.
func recordIfFree(dir string, failure error) {
	if os.MkdirAll(dir, 0o777) != nil {
		return
	}
	if earlier, err := ReadStatus(dir); err == nil && !earlier.ended() && !earlier.stale {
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

// standIn keeps the status fresh between coordinators. One that has claimed its generation writes its own.
func (s *supervisor) standIn() {
	latest, err := folder.Latest(context.Background(), storage.Open(s.config.Out))
	if err == nil && (s.coordinator() == nil || int(latest) <= s.status.Restarts+1) {
		// The next coordinator reports a folder that cannot be written.
		_ = s.status.stamped().write(s.config.Out)
	}
}
