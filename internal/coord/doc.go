// Package coord is the running coordinator. Its subpackages make the decisions,
// and this package gives them their sockets, goroutines and clock:
//
//	sched      which closure runs where
//	liveness   which nodes are lost
//	recovery   how the servers are restored, checkpointed and given partitions
//	records    what the job's folder records of all that
//
// The files follow a generation's life:
//
//	coordinator.go   New and Close, and the state that the other files share
//	session.go       a node joins, sends and receives; names.go checks its address first
//	start.go         the wait for servers, which wait.go bounds, and recovery
//	shared.go        the check that the servers share the job's folder
//	group.go         the program's variables and values
//	queue.go         closures that the program schedules by hand
//	pass.go          passes and rounds
//	routing.go       scheduling profiles; scorer.go calls the program's own scorers
//	tidy.go          telling the servers which closures have finished or are revoked
//	watch.go         the clock, and carrying out the verdicts of liveness
//	roster.go        what follows when a server is lost; kills.go finds out whether memory was the cause
//	rebalance.go     moving partitions
//	checkpoint.go    checkpoints, and stopping
//	view.go          what the status shows
//
// One lock guards the scheduler, the failure detector and the members. Nothing that
// can block is done under it: each session has an outbox, which its own sender drains.
package coord
