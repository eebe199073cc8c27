// Package cli is the command line of muster, coordinator, worker and ps.
//
// They all import it, so they register the same closures and can join each other's jobs.
// docs/commands.md is the manual.
package cli
