// Package oip holds the gRPC messages of the Open Inference Protocol.
package oip

//go:generate go -C ../../../../tools run ./protogen ../cmd/internal/serve/oip
