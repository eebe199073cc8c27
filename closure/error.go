package closure

import "github.com/muster/muster/internal/fault"

// Error is the one error type of the cluster. It is returned as a pointer,
// which errors.AsType[*closure.Error] finds. It has these fields:
//
//	Code    codes.Code // what status.Code returns
//	Origin  Node       // where it came from
//	Reason  string     // a stable word for status.json, or ""
//	Message string
//	Stack   string     // for a panic
//
// It also answers the usual questions:
//
//	status.Code(err)                         // its Code
//	errors.Is(err, closure.ErrUnavailable)   // a parameter server is lost
//	errors.Is(err, context.Canceled)         // its Code is Canceled
//	errors.Is(err, context.DeadlineExceeded) // its Code is DeadlineExceeded
//
// A closure's error keeps its gRPC code, if it has one, and its text. Its Go type does not travel.
type Error = fault.Error

// Node names a process by its Role, which is "coordinator", "worker" or "ps", and its Addr.
type Node = fault.Node

// ErrUnavailable matches, with errors.Is, an Error whose code is Unavailable
// and whose origin is a parameter server. Another service's Unavailable does not match.
var ErrUnavailable = fault.ErrUnavailable
