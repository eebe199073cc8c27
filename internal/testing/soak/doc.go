// Package soak holds tests that a job's memory and load stay level: under a
// slow server, under workers that come and go, under skewed keys, and over many closures.
//
// All nodes share the test's process, so one heap holds the leaks of every role.
// The tests assert on bytes and counts, never on time. Command benchmarks/scale measures at full size.
package soak
