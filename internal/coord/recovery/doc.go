// Package recovery keeps the job's state recoverable. Its [Manager] recovers that state
// at start, declares variables, commits rounds, stores the program's own
// values, takes checkpoints, and moves partitions and their copies.
//
// Each of these is a plain sequence of calls to the servers and the folder,
// and the process may die between any two. The simulation runs them as they
// are. They exclude one another through one lock, so a checkpoint never sees one
// half done. A context bounds the wait for that lock; once begun, a procedure
// ends only with its work or with a server's loss.
package recovery
