// Package variable defines dense variables, tables and counters for all three roles: how each is cut into partitions,
// how it is initialised, and how one partition's share of it is read, updated and stored.
//
// A share applies whatever it is given. Package shard holds the locks and the
// ledger that make that happen once.
package variable
