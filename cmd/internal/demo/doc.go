// Package demo is the job of "muster demo": it generates a click log, trains on
// it, and if asked kills its own processes on the way.
package demo
