package child

import "syscall"

// attributes keep a child from outliving a parent that is killed, as a job that follows a stream would never end by itself.
// In a group of its own it does not get the terminal's Ctrl-C as well as its parent's signal, which would be a second one and hurry it.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
