// Package cli is the command line of muster, coordinator, worker and ps. docs/commands.md is its manual.
//
// A coordinator refuses a worker whose registered closures differ from its own. All four programs import
// the trainer through this package, so they register the same closures and can join each other's jobs.
// The benchmarks and the demo, which only muster links, must therefore register none when they are imported.
package cli
