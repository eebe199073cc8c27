// Package client pulls from and pushes to the parameter servers. Workers use it for closures, and the coordinator for
// the program's reads and for control requests.
//
// The client never decides that a server is lost. It reopens a broken stream and resends its requests, which the ledger
// makes harmless. A call that meets a lost server or a moved partition waits for the next map. A call ends with its
// answer, with the coordinator's decision through [Cluster.Fail], or with [Cluster.Close]. [Cluster.Tick] gathers the
// evidence for that decision.
package client
