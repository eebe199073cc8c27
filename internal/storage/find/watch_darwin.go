package find

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// statPath follows links. Its error is the system's own.
func statPath(file string) (Sighting, fs.FileMode, error) {
	info, err := os.Stat(file)
	if err != nil {
		return Sighting{}, 0, errors.Unwrap(err)
	}
	s := info.Sys().(*syscall.Stat_t)
	// Setting a file's time back moves its birth too, so that is left out. APFS gives no inode number twice.
	version := Version{Size: info.Size(), Modified: info.ModTime().UnixNano(), ID: ID{Inode: s.Ino}}
	return Sighting{Version: version, Changed: time.Unix(s.Ctimespec.Unix())}, info.Mode().Type(), nil
}

// notifier has no notices, which leaves all to the sweeps.
type notifier struct{}

func newNotifier() *notifier      { return &notifier{} }
func (*notifier) working() bool   { return false }
func (*notifier) close()          {}
func (*notifier) add(string)      {}
func (*notifier) remove(string)   {}
func (*notifier) drain() []notice { return nil }
