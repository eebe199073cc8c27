// Package coord is the running coordinator. It gives packages sched and steward,
// which make the decisions, their sockets, goroutines and clock, and it judges
// which nodes are lost.
//
// One lock guards the scheduler and the members. Nothing that can block is
// done under it: each session has an outbox, which its own sender drains.
package coord
