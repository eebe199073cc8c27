// Package memory manages a parameter server's memory: it asks for huge pages, paces the garbage collector, and checks
// every large allocation against the limits. It also makes workers and coordinators give memory back when a server
// needs it, and tells the supervisor of the kernel's out-of-memory kills.
//
// Tables stay on the Go heap, so nothing has to free them. They hold no pointers, so a collection is cheap however
// large they are. The collector can therefore run often, instead of waiting for the heap to double.
package memory
