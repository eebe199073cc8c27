package train

import "github.com/muster/muster/job"

// The data that a fit is judged on, as the status names it.
const (
	judgedOnValidation = "validation"
	judgedOnHeldOut    = "held-out"
)

// judgedOn returns "" if no rows judge the epochs.
func (d *prepared) judgedOn() string {
	switch {
	case d.heldOut.rows() == 0:
		return ""
	case d.Validation.Found != nil:
		return judgedOnValidation
	}
	return judgedOnHeldOut
}

// training describes the fit for the status.
func (f *fitting) training(epoch int) *job.Training {
	k := f.course
	t := &job.Training{
		Epoch: epoch, MaxEpochs: f.limit, EpochExamples: f.data.train.rows(), EarlyStopping: f.stopsEarly,
		BestEpoch: k.Best, Metrics: k.HeldOut, Data: f.data.judgedOn(),
	}
	if f.stopsEarly {
		t.Patience = f.patience
		t.PatienceLeft = min(max(f.patience-(k.Epochs-k.Gain), 0), f.patience)
	}
	return t
}

// training describes a trial for the status. It needs the lock.
func (b *book) training(i int) *job.Training {
	if b.latest[i] != nil {
		return b.latest[i]
	}
	// The trial has not begun, or it ended under an earlier coordinator.
	e, settings := b.stored.Entries[b.ids[i]], b.sweep.Trials[i].Train
	return &job.Training{
		Epoch: e.Epochs, MaxEpochs: settings.Epochs, EpochExamples: b.rows, EarlyStopping: settings.Epochs == 0,
		BestEpoch: e.BestEpoch, Metrics: e.HeldOut, Data: b.judgedOn,
	}
}
