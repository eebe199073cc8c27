package train

import "cmp"

// stoppingRule returns the patience and the limit on epochs. Both defaults rise as an epoch has fewer updates, since it then shows less.
func stoppingRule(t Train, updates int) (patience, epochs int) {
	return cmp.Or(t.Patience, min(3+100/updates, 10)), cmp.Or(t.MaxEpochs, min(50+2000/updates, 200))
}

func (f *fitting) over() bool {
	state := f.state
	return state.Epochs >= f.limit || f.stopsEarly && state.Begun == state.Epochs && state.Epochs-state.Gain-state.Waited >= f.patience
}

// weigh records an epoch's held-out result, and reports whether its weights are now those of the model.
func (f *fitting) weigh(epoch int, loss float64, metrics Metrics) (kept bool) {
	// An epoch must lower the loss by this share to renew the patience.
	const clearGain = 1e-3
	state := &f.state
	first := state.HeldOut == nil
	if first || loss < state.GainLoss*(1-clearGain) {
		state.Gain, state.GainLoss, state.Waited = epoch, loss, 0
	}
	best := first || loss < state.Loss
	if f.awaitsPairs(epoch, loss) {
		state.Waited++
	} else if !best {
		state.Setbacks++
	}
	if !best && f.stopsEarly {
		return false
	}
	state.Best, state.Loss, state.HeldOut = epoch, loss, metrics
	return true
}

// awaitsPairs reports whether an epoch may lie on the plateau between the main effects, which take an epoch or two, and the pairs.
// Such an epoch costs neither patience nor rate. On that plateau the loss is level, where an overfitting model's rises.
func (f *fitting) awaitsPairs(epoch int, loss float64) bool {
	const mainEffects, level = 3, 1.005
	state := f.state
	mayWait := f.stopsEarly && f.Config.Train.Patience == 0 && len(f.spec.PairFields) > 0 && f.data.Origin == nil
	return mayWait && state.Gain < epoch && state.Gain <= mainEffects && state.Waited < f.patience && loss < state.GainLoss*level
}
