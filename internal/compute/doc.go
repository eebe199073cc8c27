// Package compute holds the hashes and the views of memory that every role uses.
// Its subpackages are the vector kernels, the guard on a process's memory, and the memory that two processes share.
//
// The hashes decide where a key lives, what a new row starts as, and what a name's id is.
// Checkpoints depend on all three, so they never change.
//
// [Bytes] and [Words] view numbers as bytes and back, without copying. Every supported
// processor is little-endian, so that is the byte order of frames and checkpoints.
package compute
