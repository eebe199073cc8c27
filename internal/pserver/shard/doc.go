// Package shard holds one parameter server's state and makes its decisions. It has no socket, goroutine or
// clock of its own, so the simulation runs it unchanged. Package pserver puts it on the network.
//
// Any request may arrive twice, or late. Each kind is made harmless in one place:
//
//   - A repeated push is skipped by its partition's ledger: see applyOnce in partition.go.
//   - A request from a replaced coordinator, a lost worker or a cancelled closure is refused by its
//     generation, session or ticket: see admit in shard.go.
//   - A repeated control request gets its first reply again, by its serial number: see inOrder in control.go.
//
// A primary queues each push that it applies in an [Outbox] for each of the partition's other copies.
// The caller delivers the outboxes to [Shard.Follow], and holds a reply back until its [PendingAcks] have arrived.
//
// A Shard is safe for concurrent use. Pulls, pushes and snapshots lock one partition at a time.
package shard
