// Package shm lets two processes of one host pass payloads through memory that both have mapped.
//
// The sender of requests creates an [Arena] for one stream, and sends its offer down that stream. The receiver opens
// the offer, which succeeds only on the same host, and says so. From then on a request may name a [Region] by its
// offset, in place of carrying the bytes. The stream still orders everything: a region is written before the message
// that names it is sent, so a sender that dies in mid-write has sent nothing.
//
// The sender owes two things, which together mean that a receiver never sees a region change, however late it reads:
//
//   - It frees a region only when the receiver has answered the request, or after it has closed the arena.
//   - It closes the arena when the stream ends, and creates another for the next stream.
//
// The receiver must copy whatever it keeps past its answer, and any size or offset before it checks it.
//
// An arena is a memfd that is sealed at its size, so neither process can take pages from under the other. The kernel
// frees it when both have unmapped it or died.
package shm
