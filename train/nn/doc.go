// Package nn holds the few layers and losses that the built-in models are made
// of, for programs that bring their own.
//
// Matrices are row-major slices, a row for each example. A layer's Forward
// returns memory that the layer owns until its next Forward, and Backward works
// on that same batch, unchanged. So a layer serves one goroutine and one batch at a
// time, and allocates nothing once it has seen its largest batch.
//
// Losses and gradients are sums over the batch, not means.
package nn
