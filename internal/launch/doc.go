// Package launch turns settings into a running process of a job, and the end of that process into an exit code.
// Package job is its public face.
package launch
