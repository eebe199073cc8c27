// Package publish decides what the servers write for each version of a job's weights, commits it, and keeps the folder of versions
// level and sound. Package storage/versions has the format.
//
// It owns no goroutine and no clock. Its caller runs [Publisher.Publish], [Publisher.Copy] and [Publisher.Tend] again and again, each on
// a goroutine of its own, so that a slow one does not hold up the others. None takes the lock of checkpoints.
//
// Each generation begins a chain of its own. It looks for a successor after it has chosen a version's number and before it creates the
// manifest. So one that freezes just there can still create only a number that is no higher than its successor's first. The manifest is
// then either refused, or ends the old chain, and the successor takes the next number.
package publish
