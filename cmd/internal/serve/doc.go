// Package serve answers requests with the model in a job's folder. It speaks the Open Inference Protocol over REST and gRPC, and takes
// plain JSON rows, all on one port.
//
// The listener sorts connections by their first bytes. Each protocol then checks the caller, takes a slot, and turns its message into an
// inference, which is columns and what to do with them. [Server.infer] alone talks to the model, so every form gets the same answer.
package serve
