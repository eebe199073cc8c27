package launch

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/storage/jobdir"
)

const (
	stateStarting   = "starting"
	stateRunning    = "running"
	stateRestarting = "restarting"
	stateSucceeded  = "succeeded"
	stateFailed     = "failed"
	stateStopped    = "stopped"
)

// Status is the content of status.json in the job's folder. A program sets
// Progress, Training, Following, Metrics, MetricNotes, ConfigError, Trials and Waiting through [Report].
type Status struct {
	Version int `json:"version"`
	// State is starting, running, restarting, succeeded, failed or stopped.
	State string   `json:"state"`
	Error *Failure `json:"error,omitempty"`
	// Waiting says what the job cannot go on without.
	Waiting string `json:"waiting,omitempty"`
	// Restarts counts the coordinator's starts after the first.
	Restarts int       `json:"restarts"`
	Progress Progress  `json:"progress"`
	Training *Training `json:"training,omitempty"`
	// Following is absent unless the job follows a stream.
	Following *Following         `json:"following,omitempty"`
	Metrics   map[string]float64 `json:"metrics,omitempty"`
	// MetricNotes say why a metric is absent, and which metrics leave rows out.
	MetricNotes []string `json:"metric_notes,omitempty"`
	Nodes       []Node   `json:"nodes"`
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
	// Time is where the workers' closures have spent theirs, since the coordinator started.
	Time TimeSpent `json:"time_spent"`
	// Dashboard is the URL at which the coordinator shows the job, if it does. It never has the token.
	Dashboard string `json:"dashboard,omitempty"`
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

// Training says how far the trainer is, in epochs. In a sweep each [Trial] has one, and the job has none.
type Training struct {
	// Epoch is the one under way, from 1, or else the last. MaxEpochs is the most that there will be, or 0 if that is not known.
	Epoch         int   `json:"epoch"`
	MaxEpochs     int   `json:"max_epochs"`
	EpochExamples int64 `json:"epoch_examples"`
	// EarlyStopping says that the end is not known, so that Progress.ExamplesTotal is only a limit.
	EarlyStopping bool `json:"early_stopping"`
	// Training stops after Patience epochs in a row without a clear gain. PatienceLeft counts the epoch under way.
	Patience     int `json:"patience"`
	PatienceLeft int `json:"patience_left"`
	// BestEpoch is the epoch whose weights make the model so far. Without early stopping, that is the last to have ended.
	BestEpoch int `json:"best_epoch"`
	// Metrics are those of BestEpoch on Data, which is "validation" or "held-out". Both are empty if there is no such data.
	Metrics map[string]float64 `json:"metrics,omitempty"`
	Data    string             `json:"data,omitempty"`
	// HoldOut says which rows are held out: "random" ones, or the "latest" by TimeColumn. It is empty unless Data is "held-out".
	HoldOut    string `json:"hold_out,omitempty"`
	TimeColumn string `json:"time_column,omitempty"`
	// MetricNotes are as in a [Status].
	MetricNotes []string `json:"metric_notes,omitempty"`
}

// Rows says, for a person, which kind of rows the Metrics are of. It is empty if the status does not tell.
func (t *Training) Rows() string {
	switch {
	case t.Data == "validation":
		return "validation data"
	case t.HoldOut == "latest":
		return "the latest rows by " + strconv.Quote(t.TimeColumn)
	case t.HoldOut == "random":
		return "random rows"
	}
	return ""
}

// clone returns a copy that is fit to be written, or nil for nil.
func (t *Training) clone() *Training {
	if t == nil {
		return nil
	}
	clone := *t
	clone.Metrics, clone.MetricNotes = finiteOnly(t.Metrics), slices.Clone(t.MetricNotes)
	return &clone
}

// TimeSpent is in seconds, summed over all closures.
type TimeSpent struct {
	Reading   float64 `json:"reading_s"`
	Pulling   float64 `json:"pulling_s"`
	Computing float64 `json:"computing_s"`
	Pushing   float64 `json:"pushing_s"`
}

// Node is a live process of the job.
type Node struct {
	Role   string            `json:"role"`
	PID    int               `json:"pid"`
	Addr   string            `json:"addr"`
	Labels map[string]string `json:"labels,omitempty"`
	// HTTP is the address of its probes and metrics, if it serves them.
	HTTP string `json:"http,omitempty"`
	// Load is the cores that it has lately kept busy, of the Cores that it may use. Memory is its resident bytes.
	Load   float64 `json:"load"`
	Cores  int     `json:"cores"`
	Memory int64   `json:"memory_bytes"`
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
	// MoveError says that the moves have stopped for lack of memory. They are tried again every minute.
	MoveError string `json:"move_error,omitempty"`
}

// Trial is one setting of a sweep.
type Trial struct {
	Params   map[string]json.RawMessage `json:"params"`
	State    string                     `json:"state"`
	Error    *Failure                   `json:"error,omitempty"`
	Metrics  map[string]float64         `json:"metrics,omitempty"`
	Training *Training                  `json:"training,omitempty"`
	// Best says that it leads the trials that have ended.
	Best bool `json:"best,omitempty"`
	// Run is what the names of its curves begin with.
	Run string `json:"run,omitempty"`
}

// Stale reports whether, when it was read, the job had not ended and yet nothing was keeping its status: its writer was killed or frozen.
func (s Status) Stale() bool { return s.stale }

// Ended reports whether the job has succeeded, failed or been stopped.
func (s Status) Ended() bool {
	return s.State == stateSucceeded || s.State == stateFailed || s.State == stateStopped
}

// stamped returns a copy that is fit to be written, and shares no metrics or trials with s.
func (s Status) stamped() Status {
	s.Version, s.Updated, s.Host = jobdir.StatusVersion, time.Now().UTC(), hostname()
	s.Nodes, s.Metrics, s.Trials = append([]Node{}, s.Nodes...), finiteOnly(s.Metrics), slices.Clone(s.Trials)
	s.Training, s.MetricNotes = s.Training.clone(), slices.Clone(s.MetricNotes)
	s.Following = s.Following.clone()
	for i := range s.Trials {
		s.Trials[i].Training = s.Trials[i].Training.clone()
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
