package launch

import "syscall"

// childAttributes keeps Ctrl-C from reaching a child before the checkpoint. The
// death signal ends even one that is frozen and cannot see its lifeline.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
