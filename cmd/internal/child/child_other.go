//go:build !linux

package child

import "syscall"

// attributes leave a child in its parent's group, so that it ends with their terminal.
func attributes() *syscall.SysProcAttr { return nil }
