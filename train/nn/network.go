package nn

// Network is a model's arithmetic. One goroutine uses it at a time.
type Network interface {
	// Parameters returns the same list on every call.
	Parameters() []*Parameter
	// Forward returns a row of scores for each example: one logit, a logit for
	// each class, or an estimate of the standardised target.
	Forward(b *Batch) []float32
	// Backward takes the loss's gradient by those scores, and gives every
	// parameter its gradient. It may add a loss of its own.
	Backward(b *Batch, grad []float32)
}
