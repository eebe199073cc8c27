package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	statusFile    = "status.json"
	statusVersion = 1
	// The status is rewritten every statusEvery, and is stale after staleAfter.
	statusEvery, staleAfter = 500 * time.Millisecond, 5 * time.Second

	stateStarting   = "starting"
	stateRunning    = "running"
	stateRestarting = "restarting"
	stateSucceeded  = "succeeded"
	stateFailed     = "failed"
	stateStopped    = "stopped"
)

// Status is the content of status.json in the job's folder. A program sets
// Progress, Metrics, ConfigError and Trials through [Report].
type Status struct {
	Version int `json:"version"`
	// State is starting, running, restarting, succeeded, failed or stopped.
	State string   `json:"state"`
	Error *Failure `json:"error,omitempty"`
	// Waiting says what the job cannot go on without.
	Waiting string `json:"waiting,omitempty"`
	// Restarts counts the coordinator's starts after the first.
	Restarts int                `json:"restarts"`
	Progress Progress           `json:"progress"`
	Metrics  map[string]float64 `json:"metrics,omitempty"`
	Nodes    []Node             `json:"nodes"`
	// Partitions is absent until the servers hold the job.
	Partitions *Partitions `json:"partitions,omitempty"`
	// Resumed says what the coordinator went on from.
	Resumed string `json:"resumed,omitempty"`
	// Checkpoint is the latest taken or restored, and CheckpointError why a later one failed.
	Checkpoint      string `json:"checkpoint,omitempty"`
	CheckpointError string `json:"checkpoint_error,omitempty"`
	// Fallbacks counts the closures whose scheduling profile failed, since the coordinator started.
	Fallbacks   int64   `json:"scheduling_fallbacks"`
	ConfigError string  `json:"config_error,omitempty"`
	Trials      []Trial `json:"trials,omitempty"`
	// Updated and Host say when and where it was written.
	Updated time.Time `json:"updated"`
	Host    string    `json:"host"`

	stale bool
}

// Progress counts examples.
type Progress struct {
	ExamplesTotal   int64 `json:"examples_total"`
	ExamplesApplied int64 `json:"examples_applied"`
	// BadRows is how many rows of the data were skipped.
	BadRows int64 `json:"bad_rows"`
}

// Node is a live process of the job.
type Node struct {
	Role   string            `json:"role"`
	PID    int               `json:"pid"`
	Addr   string            `json:"addr"`
	Labels map[string]string `json:"labels,omitempty"`
	// Traffic is the bytes that a server has had pulled and pushed.
	Traffic uint64 `json:"traffic_bytes,omitempty"`
	// Partitions is how many copies of partitions a server holds.
	Partitions int `json:"partitions,omitempty"`
}

// Partitions says how safe the parameters are.
type Partitions struct {
	Total int `json:"total"`
	// Replicas is the copies wanted of each, and SingleCopy how many partitions have only one.
	Replicas   int `json:"replicas"`
	SingleCopy int `json:"single_copy"`
	// Moving says that copies are being made or moved.
	Moving bool `json:"moving"`
}

// Trial is one setting of a sweep.
type Trial struct {
	Params  map[string]json.RawMessage `json:"params"`
	State   string                     `json:"state"`
	Error   *Failure                   `json:"error,omitempty"`
	Metrics map[string]float64         `json:"metrics,omitempty"`
}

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

// Stale reports whether, when it was read, the job had not ended and yet nothing was keeping its status: its writer was killed or frozen.
func (s Status) Stale() bool { return s.stale }

func (s Status) ended() bool {
	return s.State == stateSucceeded || s.State == stateFailed || s.State == stateStopped
}

func hostname() string {
	name, _ := os.Hostname()
	return name
}

// stamped returns a copy that is fit to be written, and shares no metrics or trials with s.
func (s Status) stamped() Status {
	s.Version, s.Updated, s.Host = statusVersion, time.Now().UTC(), hostname()
	s.Nodes, s.Metrics, s.Trials = append([]Node{}, s.Nodes...), finiteOnly(s.Metrics), slices.Clone(s.Trials)
	for i := range s.Trials {
		s.Trials[i].Params, s.Trials[i].Metrics = maps.Clone(s.Trials[i].Params), finiteOnly(s.Trials[i].Metrics)
	}
	return s
}

// finiteOnly drops what JSON has no number for.
func finiteOnly(metrics map[string]float64) map[string]float64 {
	metrics = maps.Clone(metrics)
	maps.DeleteFunc(metrics, func(_ string, value float64) bool { return math.IsNaN(value - value) })
	return metrics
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
