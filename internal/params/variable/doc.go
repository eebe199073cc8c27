// Package variable is what a dense variable, a table and a counter are: how
// each is cut into partitions, what it starts as, and how one partition's
// share of it is read, updated and stored.
//
// A share applies whatever it is given. Package shard holds the locks and the
// ledger that make that happen once.
package variable
