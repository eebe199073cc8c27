// Package recovery is the coordinator's care of the job's state: recovering it
// at start, declaring variables, committing rounds, storing the program's own
// values, cutting checkpoints, and moving partitions and their copies.
//
// Each of these is a plain sequence of calls to the servers and the folder,
// and the process may die between any two. The simulation runs them as they
// are. They exclude one another through one lock, so a checkpoint sees no half
// of any. A context bounds the wait for that lock; once begun, a procedure
// ends only with its work or with a server's loss.
package recovery
