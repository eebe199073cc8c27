package model

// tuning is how the parts of a built-in network start and learn. Rates are shares of the learning rate.
type tuning struct {
	numericRate                                float32
	linearRate, linearL2                       float32
	embeddingStart, embeddingRate, embeddingL2 float32
	hiddenRate, hiddenL2                       float32
}

func tuningOf(spec Spec, shape Shape) tuning {
	t := tuning{numericRate: 1, linearRate: 1, embeddingStart: 0.02, embeddingRate: 0.2, hiddenRate: 0.4}
	return t
}
