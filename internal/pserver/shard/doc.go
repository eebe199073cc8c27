// Package shard is all that one parameter server holds and decides, with no
// socket, goroutine or clock of its own, so that the simulation runs it as it is.
//
// Any request may arrive twice, or late. A push is made harmless by its
// partition's ledger, a request of a replaced coordinator by its generation,
// one of a lost worker or a cancelled closure by its revoked session or
// ticket, and a control request by its serial number.
//
// A primary queues each push that it applies for the partition's other copies.
// The caller delivers those outboxes, and holds a reply back until its PendingAcks is paid.
//
// A Shard is safe for concurrent use. Pulls and pushes lock one partition at a
// time, and so does a snapshot.
package shard
