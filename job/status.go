package job

import "github.com/muster/muster/internal/launch"

// ReadStatus reads the status of the job in a folder, which may be an s3:// URL.
func ReadStatus(dir string) (Status, error) { return launch.ReadStatus(dir) }

// Status is the content of status.json in the job's folder. docs/status.md explains every field. The main ones are:
//
//	State       "starting", "running", "restarting", "succeeded", "failed" or "stopped".
//	Error       A *Failure, if the job has failed.
//	Waiting     What the job cannot go on without.
//	Restarts    The coordinator's starts after the first.
//	Nodes       A Node for each live process.
//	Checkpoint  The latest checkpoint that was taken or restored.
//
// A program sets the fields Progress, Training, Following, Metrics (a map[string]float64), MetricNotes (lines that explain them),
// ConfigError and Trials through [Report]. It may also say what it is Waiting for, which shows unless the job lacks nodes.
//
// The method Ended reports whether the job has succeeded, failed or been stopped. The method Stale reports whether,
// when the status was read, the job had not ended and yet nothing was writing it: its writer was killed or frozen.
type Status = launch.Status

// Progress counts examples, in the int64 fields ExamplesTotal, ExamplesApplied and BadRows (the rows that were skipped).
type Progress = launch.Progress

// Training says how far the trainer is: its Epoch, MaxEpochs and EpochExamples, whether there is EarlyStopping and with what
// Patience and PatienceLeft, and the Metrics of the BestEpoch on Data, with their MetricNotes.
// HoldOut and TimeColumn say which rows are held out, and the method Rows puts that in words. In a sweep each [Trial] has one,
// and the job has none.
type Training = launch.Training

// Following says how a job that follows a stream keeps up with it: its lag in LagSeconds, LagFiles and LagRecords, any SourceError,
// its counts of Files, LateFiles and ChangedFiles with their Problems, what is DeletableBefore, a topic's Offsets,
// the Metrics of the latest MetricRows rows, and what was last Published, or else the PublishError.
type Following = launch.Following

// Offsets are a job's places in a Partition of a topic: what every kept checkpoint has Covered, what it has Trained on, and the End.
type Offsets = launch.Offsets

// Published is a Version of the model, the time At which it was cut, and the Examples that it has learned from.
type Published = launch.Published

// Trial is one setting of a sweep: its Params, State, Error, Metrics and Training,
// whether it is the Best so far, and the Run with which the names of its curves begin.
type Trial = launch.Trial

// Node is a live process of the job: its Role, PID, Addr, Labels and HTTP address, its use of the machine
// in Load, Cores and Memory, and for a server its Traffic and Partitions.
type Node = launch.Node

// Partitions says how safe the parameters are: the Total of partitions, the Replicas that are wanted of each,
// how many have a SingleCopy, whether copies are Moving, and a MoveError if the moves have stopped for lack of memory.
type Partitions = launch.Partitions

// TimeSpent has the seconds that all closures together have spent Reading, Pulling, Computing and Pushing.
type TimeSpent = launch.TimeSpent

// Failure is why a job or a trial failed. Its Reason is a stable word, such as "bad_config" or "diverged", which
// docs/status.md lists. Its Message is for people, and its Stack is where the error arose, or else where it was recorded.
type Failure = launch.Failure

// FailureOf describes an error, or returns nil for nil.
func FailureOf(err error) *Failure { return launch.FailureOf(err) }
