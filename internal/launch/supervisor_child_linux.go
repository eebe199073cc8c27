package launch

import "syscall"

// childAttributes keeps Ctrl-C from reaching a child before the checkpoint. The death signal
// kills a child when its supervisor dies, even if the child is frozen and cannot read its lifeline.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
