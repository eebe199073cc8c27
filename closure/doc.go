// Package closure names the functions that workers run, and the values and errors that come back.
//
// Go cannot send code, so every role runs the same binary and a function
// travels by name, with its arguments:
//
//	var square = closure.Register("square", func(ctx context.Context, x int) (int, error) {
//		return x * x, nil
//	})
//
// Package coordinator schedules it. A closure may run more than once; package
// ps says what it must do for its pushes to count once.
package closure
