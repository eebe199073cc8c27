package train

import "github.com/muster/muster/job"

// These are the status's names for the data that a fit is validated on.
const (
	validationRows = "validation"
	heldOutRows    = "held-out"
)

// validatedOn names the data that each epoch is scored on, or returns "" if there is none.
func (d *prepared) validatedOn() string {
	switch {
	case d.heldOut.rows() == 0:
		return ""
	case d.Validation.Found != nil:
		return validationRows
	}
	return heldOutRows
}

// training describes the fit for the status.
func (f *fitting) training(epoch int) *job.Training {
	state := f.state
	t := &job.Training{
		Epoch: epoch, MaxEpochs: f.limit, EpochExamples: f.data.train.rows(), EarlyStopping: f.stopsEarly,
		BestEpoch: state.Best, Metrics: state.HeldOut, MetricNotes: state.HeldOutNotes, Data: f.data.validatedOn(),
	}
	if f.stopsEarly {
		t.Patience = f.patience
		t.PatienceLeft = min(max(f.patience-(state.Epochs-state.Gain), 0), f.patience)
	}
	return t
}

// training describes a trial for the status. The caller holds b.mu.
func (b *leaderboard) training(i int) *job.Training {
	if b.latest[i] != nil {
		return b.latest[i]
	}
	// The trial has not begun, or it ended under an earlier coordinator.
	e, settings := b.stored.Entries[b.ids[i]], b.sweep.Trials[i].Train
	return &job.Training{
		Epoch: e.Epochs, MaxEpochs: settings.Epochs, EpochExamples: b.rows, EarlyStopping: settings.Epochs == 0,
		BestEpoch: e.BestEpoch, Metrics: e.HeldOut, MetricNotes: e.HeldOutNotes, Data: b.validatedOn,
	}
}
