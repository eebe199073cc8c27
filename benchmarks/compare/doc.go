// Compare runs Muster back to back with its peers, and prints a Markdown table. It leaves out a peer that is absent.
//
//	go run ./benchmarks/compare [flags] [WORKLOAD...]
//
// The workloads of "muster bench" run as on one host, and again over plain TCP. Their peers are TensorFlow, PyTorch and TorchRec.
// The workload copies is sparse on two servers with two copies of each partition, and its peer has one copy.
// The workloads linear and deepfm time "muster run" for one epoch and "muster predict", from launch to end. They need -clicks.
// With -earlier another build of Muster is a peer too: over TCP in the workloads of "muster bench", and as it is in the others.
//
// A round launches each side once, and every other round in the reverse order. A cell has the median over the rounds, and then
// the least and the most. Ratios are taken within a round, and are above 1 where Muster is ahead.
package main
