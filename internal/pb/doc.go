// Package pb holds the messages that nodes exchange and that checkpoints store.
// Tensors do not travel in them: see package frame.
package pb

//go:generate go -C ../../tools run ./protogen ../internal/pb

// Protocol rises whenever nodes of two builds could no longer work together.
const Protocol = 1
