// Package bench is the command "muster bench". It runs one workload on a local
// cluster of real processes with the ordinary defaults, and prints one JSON line.
//
// It reaches the cluster through the public API alone. Its arithmetic comes from
// package nn, and from package kernel for moving and scaling rows.
//
// # The peer
//
// All but recovery, table, serve and fresh have a twin for TensorFlow's ClusterCoordinator,
// with the same shapes, optimizers, distributions, counts and keys. They differ so:
//
//   - A step's push travels with the next step's pull, which sees it.
//   - A closure's arguments say which batches it takes, since it may run twice.
//     So each worker holds the batches of both of the peer's workers.
//   - Tables are hashed rather than indexed. All their rows are stored before the clock starts.
//   - Adam adds epsilon after the bias correction, and the peer before it.
//
// The peer of torch is one process of plain PyTorch instead. Its table is a matrix, and it cycles through fewer batches.
// The keys of torch are those of ctr plus 1, since key 0 is padding, and each of its steps takes two round trips.
//
// The workloads serve and fresh run the commands muster run and muster serve. The first has its own peer in serve_peer.py.
//
// The limit of ctr and mlp is their matrix products alone, and that of dense one copy of each byte.
// It is measured on all cores, in the coordinator's process, after each timed run.
//
// The figures memory_mib and loopback_bytes_per_step need Linux. The second counts
// all traffic on the loopback device, so it needs --transport tcp or tls, and is exact only in a network namespace of its own.
// The figure shared_memory_streams counts the streams whose shared memory the servers have mapped at the end.
package bench
