// Package coordinator is what a program uses to run a job: it declares
// variables, schedules closures and passes over data, and takes checkpoints.
// Package job gives the program its [Coordinator].
//
// # The queue
//
// [Schedule] returns a remote value at once, and blocks only while the queue
// is full. The first closure error is returned once, by the next Schedule,
// [Coordinator.Join] or [Coordinator.Done]. By then no closure can still change
// a parameter, the others have been cancelled, and the coordinator is usable again.
//
// A lost worker is never an error: its closures run elsewhere, and each push
// still counts once. With no workers, closures wait. A closure that takes down
// four workers in a row fails.
//
// A lost server outranks other errors and reaches every caller, as an [Error]
// that matches [ErrUnavailable]. Scheduling still works afterwards, but
// checkpoints are refused, and the job exits with its restart code.
//
// # Restarts
//
// After a restart the program runs from its beginning. Variables and [State]
// are found by name, and [RunPass] skips the pieces that have finished, so a
// program made of passes needs no code for resuming. One that schedules by hand
// keeps its own progress: see [Coordinator.Checkpoint].
//
// Everything here is safe for concurrent use.
package coordinator
