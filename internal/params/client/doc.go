// Package client pulls from and pushes to the parameter servers.
//
// It never decides that a server is lost. A broken stream is opened again and
// its requests are sent again, which the ledger makes harmless. A call ends
// with its answer, with the coordinator's verdict through [Cluster.Fail], or
// with [Cluster.Close]. One that meets a lost server or a partition that has
// moved waits for the next map. [Cluster.Tick] gathers the evidence for a verdict.
package client
