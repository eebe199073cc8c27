// Package memory looks after a server's memory: it asks for huge pages, paces
// the garbage collector, and guards every large allocation against the limits.
// It also has the other roles give way to servers, and notices the kernel's kills.
//
// Tables stay on the Go heap, so nothing has to free them. They hold no
// pointers, which makes a collection cheap however large they are. So it can
// run often, where by default it would wait for the heap to double.
package memory
