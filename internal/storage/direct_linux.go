package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// setDirect does nothing on a file system without direct reads and writes.
func setDirect(file *os.File, on bool) {
	flags := 0
	if on {
		flags = unix.O_DIRECT
	}
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, flags)
}
