package train

import (
	"time"

	"github.com/muster/muster/job"
)

// Job is one run of the trainer. Its Run method is a job.Program.
type Job struct {
	Config Config
	// Out is the job's folder, and need not be set. The model is written to its subfolder "model".
	Out string
	// LearningRate, if set, gives the rate in force in place of Config's. It
	// is asked often, from any goroutine, so it must be quick.
	// NaN stands for the default, which is 0.001 for a PyTorch module with Adam.
	LearningRate func() float64
	// Publish, if set, gives the settings in force in place of Config's. It is asked as LearningRate is.
	Publish  func() Publish
	Observer Observer

	// report puts a fit's progress in the status, as the job's or as a trial's.
	report func(Progress, *job.Training)
}

// Observer receives the events that a person would want to see. Any of its functions may be nil.
// They are called one at a time.
type Observer struct {
	// Note gets a line about the data, the columns, the model or a resume.
	Note func(line string)
	// Progress is called a few times a second during training, and when it ends.
	Progress func(Progress)
	// Epoch is called after each epoch.
	Epoch func(Epoch)
	// Finished is called once the model is written.
	Finished func(Result)
	// Stream is called a few times a second while the job follows a stream, in place of Progress, Epoch and Finished.
	Stream func(Stream)
}

// Stream says how a job that follows a stream stands.
type Stream struct {
	// Examples and BadRows are the servers' counts of the rows that were applied, and of those that were skipped.
	Examples, BadRows int64
	// Last says that the job is ending.
	Last bool
	job.Following
}

// Progress says how far training is.
type Progress struct {
	// Epoch is the one under way, from 1. Epochs is the most that there will be.
	Epoch, Epochs int
	// EpochRows is the number of examples in an epoch.
	EpochRows int64
	// Applied is the servers' count of examples. Total is lowered to it by an early stop.
	Applied, Total int64
	// EarlyStopping says that training will probably end before Total.
	EarlyStopping bool
}

// Epoch describes a finished epoch.
type Epoch struct {
	// Number counts from 1.
	Number int
	// Loss is the mean log loss, or the RMSE, of the batches as they were
	// trained on. It is 0 if all of them ran before a restart.
	Loss float64
	// HeldOut is nil when there are no held-out or validation rows.
	HeldOut Metrics
	// HeldOutNotes are as in a [Result].
	HeldOutNotes []string
	// Best says that these are the best weights so far.
	Best    bool
	Elapsed time.Duration
}

// Result describes a finished job.
type Result struct {
	// Model is the folder that holds the model.
	Model string
	// Epochs were trained, and the model has the weights after BestEpoch.
	Epochs, BestEpoch int
	// Examples is the servers' count of the examples applied.
	Examples int64
	// HeldOut and Test are nil when there is no such data.
	HeldOut, Test Metrics
	// HeldOutRows says, for a person, what HeldOut is of: random rows, the latest rows by a column, or validation data.
	HeldOutRows string
	// HeldOutNotes and TestNotes say why a metric is absent, and which metrics leave rows out.
	HeldOutNotes, TestNotes []string
}
