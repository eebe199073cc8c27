// Package params groups what all three roles know of parameters. It has no code of its own.
//
//   - variable: dense variables, tables and counters, with their optimizers and stored form.
//   - slab: the hash table that holds a table's rows.
//   - spool: a server's copies of its own state, in memory or in a file.
//   - ledger: the names of the pushes that a partition has applied.
//   - placement: which servers hold each partition.
//   - frame: the wire format of pulls and pushes.
//   - client: how workers and the coordinator call the servers. It is the only one that opens sockets.
//
// The server that puts these together is package pserver, with its shard.
package params
