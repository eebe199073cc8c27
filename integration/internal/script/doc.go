// Package script is what the integration tests and their program say to each other.
//
// They talk over a Unix socket, which no network fault touches. Each connection
// starts with an [Arrival]. Its sender then waits for one byte, unless it is a
// program that takes orders, which serves net/rpc on that connection.
package script
