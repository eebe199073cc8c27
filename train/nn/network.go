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

// Shape is what a network is built for.
type Shape struct {
	// Fields names the groups of keys, by number. A name is that of the column, in lower case and without spaces or underscores.
	// If a column of whole numbers has a key for each value, that field has its name, and its buckets are in a field such as age/amount.
	Fields []string
	// Lists has the numbers of the fields that are lists. Their entries are in the order of the items.
	Lists []int
	// Dense is the number of numeric features in an example, and Numbers names them.
	Dense   int
	Numbers []string
	// Outputs is the number of scores for an example: that of the classes in a multiclass task, and otherwise 1.
	// With several labels it is the sum of theirs, in the order of data.labels, and Batch.Labels has one of each in a row, or NaN.
	Outputs int
	// Dim and Hidden are the job's model.dim and model.hidden, or their defaults.
	Dim    int
	Hidden []int
}
