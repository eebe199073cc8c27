// Package rpc sets gRPC up the same way for all three roles: who may connect and over what, a codec that lets tensors
// bypass protobuf, windows and buffers sized for them, and the pace of retries.
package rpc
