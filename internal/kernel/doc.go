// Package kernel holds the float32 arithmetic that training spends its time in:
// matrix products, optimizer steps, and moving table rows.
//
// Matrices are row-major and contiguous. Every function runs on the calling
// goroutine, is safe for concurrent use on separate outputs, allocates nothing
// in steady state, and panics on a slice that is too short. Unless a function
// says otherwise, its output must not overlap its inputs. An element-wise
// function works on as many elements as its first argument has.
//
// The kernels come in sets, of which the fastest that the processor has is
// picked at start-up. The set "go" is plain Go, runs everywhere, and is the
// oracle of the tests.
package kernel
