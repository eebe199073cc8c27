// Command scale measures Muster at sizes that the tests do not reach, and prints one JSON line.
//
//	go run ./benchmarks/scale crowd      one real coordinator under thousands of simulated workers
//	go run ./benchmarks/scale closures   the memory of real processes over ten million closures
//	go run ./benchmarks/scale file       from a click log to a model, beside Vowpal Wabbit
//
// Each takes -help. Memory is read from /proc, so it needs Linux.
package main
