// Command scale measures Muster at sizes that the tests do not reach, and prints lines of JSON.
//
//	go run ./benchmarks/scale crowd      one real coordinator under thousands of simulated workers
//	go run ./benchmarks/scale closures   the memory of real processes over ten million closures
//	go run ./benchmarks/scale file       from a click log to a model, beside Vowpal Wabbit
//	go run ./benchmarks/scale follow     all that could grow while a job follows 50,000 small files, and is killed now and then
//
// Each takes -help. Memory is read from /proc, so it needs Linux.
package main
