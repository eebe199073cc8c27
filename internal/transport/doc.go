// Package transport groups the ways in which nodes reach each other. It has no code of its own.
//
//   - rpc: sockets, handshakes, and gRPC's settings and codec.
//   - trust: TLS and gossip keys, from a secret or from certificates.
//   - node: the session that a worker or a server keeps with the coordinator.
//   - gossip: failure detection with memberlist.
//
// Packages that only decide, such as shard and sched, import none of these, so the simulation can run them.
package transport
