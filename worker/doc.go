// Package worker gives a closure what belongs to the worker that it runs on:
// resources that are opened once, a cache, and the log.
//
// Workers come and go, so none of this is state. Whatever a new worker lacks
// is opened or loaded again. Outside a closure, Get and Cached return an error.
package worker
