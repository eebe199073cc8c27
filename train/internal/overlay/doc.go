// Package overlay keeps the changes to a table that is itself read-only, so that each of its recent states can be read while later ones
// are written.
//
// One goroutine calls [Table.Apply] for each step, which costs time in proportion to the keys that it changes. Any number read a [View]
// at the same time. They take no lock and never wait: a changed key has a list of rows, newest first, and a view passes over those
// that are later than its own step.
//
// The writer must tell [Table.Reclaim] the oldest step that a view may still read. Rows that only earlier views could reach are then
// used again, so the memory follows the keys that differ from the base, and not the number of steps.
package overlay
