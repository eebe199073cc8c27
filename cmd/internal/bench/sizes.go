package bench

import "github.com/muster/muster/cmd/internal/demo"

// The sizes that the workloads fix. Only tests change them, to run the same code on less.
var (
	tableRows = 1_000_000
	// poolBatches is how many batches a stream cycles through.
	poolBatches = 64
	shardFloats = 1 << 20
	// clickRows is the examples of recovery's job with one copy, and steadyRows the keys of its job with two.
	clickRows, steadyRows = demo.TrainRows, 200_000
	// stepsInPass is how often the large table's training checks whether to stop.
	stepsInPass = 64
)
