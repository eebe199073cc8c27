package model

// TrainedScores is [Model.Scores] for the batch whose gradient was just computed with a shift. It may be called once for a batch.
func (m *Model) TrainedScores(shift float32) []float32 {
	for i := range m.scores {
		m.scores[i] -= shift
	}
	return m.inTargetUnits(m.scores)
}
