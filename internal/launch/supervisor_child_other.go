//go:build !linux

package launch

import "syscall"

// childAttributes keeps Ctrl-C from reaching a child before the checkpoint.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
