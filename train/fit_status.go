package train

import "github.com/muster/muster/job"

// validatedOn returns a status that says only which data each epoch is scored on.
func (d *prepared) validatedOn() *job.Training {
	switch cut := d.Train.Found.Cut; {
	case d.heldOut.rows() == 0:
		return &job.Training{}
	case d.Validation.Found != nil:
		return &job.Training{Data: "validation"}
	case cut != nil:
		return &job.Training{Data: "held-out", HoldOut: "latest", TimeColumn: cut.Column()}
	}
	return &job.Training{Data: "held-out", HoldOut: "random"}
}

// training describes the fit for the status.
func (f *fitting) training(epoch int) *job.Training {
	state, on := f.state, f.data.validatedOn()
	t := &job.Training{
		Epoch: epoch, MaxEpochs: f.limit, EpochExamples: f.data.train.rows(), EarlyStopping: f.stopsEarly,
		BestEpoch: state.Best, Metrics: state.HeldOut, MetricNotes: state.HeldOutNotes,
		Data: on.Data, HoldOut: on.HoldOut, TimeColumn: on.TimeColumn,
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
		BestEpoch: e.BestEpoch, Metrics: e.HeldOut, MetricNotes: e.HeldOutNotes,
		Data: b.validatedOn.Data, HoldOut: b.validatedOn.HoldOut, TimeColumn: b.validatedOn.TimeColumn,
	}
}
