// Package launch turns settings into a running process of a job, and the end of that process into an exit code.
// Package job is its public face.
//
// Start at [Run] in run.go, which picks a role, and end at exitCode in exit.go, where a lost server becomes exit 138.
// The other files are named for what they belong to:
//
//	supervisor*   The parent of a local cluster, which starts this executable in each role and replaces what dies.
//	child*        A child's side of the supervisor. It gets one inheritance, and sends reports, the last with its outcome.
//	coordinator*  The coordinator's process, which claims the job's folder, runs the program and writes the status.
//	node.go       A worker's or a server's process.
//	status*       The content of status.json, and its reading and writing.
//	folder*       The job's folder: its lock, the requests left in it, and what an earlier run left there.
//	stop.go       A command that stops a job from outside. scale.go has the one that resizes it.
//	process.go    What every role has, along with signals.go, secret.go, monitor.go and dashboard.go.
package launch
