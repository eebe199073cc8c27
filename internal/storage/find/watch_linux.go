package find

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// statPath follows links. Its error is the system's own.
func statPath(file string) (Sighting, fs.FileMode, error) {
	var s unix.Statx_t
	err := error(unix.EINTR)
	for err == unix.EINTR { //nolint:errorlint // The call returns a bare number.
		err = unix.Statx(unix.AT_FDCWD, file, 0, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &s)
	}
	if err != nil {
		return Sighting{}, 0, err
	}
	at := func(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
	now := Sighting{Version: Version{Size: int64(s.Size), Modified: at(s.Mtime).UnixNano(), ID: ID{Inode: s.Ino}}, Changed: at(s.Ctime)}
	if s.Mask&unix.STATX_BTIME != 0 {
		now.ID.Born = at(s.Btime).UnixNano()
	}
	switch s.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return now, 0, nil
	case unix.S_IFDIR:
		return now, fs.ModeDir, nil
	}
	return now, fs.ModeIrregular, nil
}

// notifier reads inotify. Whatever fails here, such as a watch past the user's limit, only leaves more to the sweeps.
type notifier struct {
	fd int
	// folders has the paths of each watch. Links give a folder several, and so does a rename for a moment.
	folders map[int32][]string
	watches map[string]int32
	buffer  []byte
}

func newNotifier() *notifier {
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	return &notifier{fd: fd, folders: map[int32][]string{}, watches: map[string]int32{}, buffer: make([]byte, 256<<10)}
}

func (n *notifier) working() bool { return n.fd >= 0 }

func (n *notifier) close() {
	_ = unix.Close(n.fd)
	n.fd = -1
}

func (n *notifier) add(dir string) {
	const events = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_MOVE | unix.IN_DELETE
	if watch, err := unix.InotifyAddWatch(n.fd, dir+"/", events); err == nil {
		n.folders[int32(watch)], n.watches[dir] = append(n.folders[int32(watch)], dir), int32(watch)
	}
}

func (n *notifier) remove(dir string) {
	watch, known := n.watches[dir]
	if !known {
		return
	}
	delete(n.watches, dir)
	n.folders[watch] = slices.DeleteFunc(n.folders[watch], func(other string) bool { return other == dir })
	if len(n.folders[watch]) == 0 {
		_, _ = unix.InotifyRmWatch(n.fd, uint32(watch))
		delete(n.folders, watch)
	}
}

// drain returns one notice for each path that has had any.
func (n *notifier) drain() (notices []notice) {
	places := map[string]int{}
	const mostReads = 8
	for range mostReads {
		size, _ := unix.Read(n.fd, n.buffer)
		if size <= 0 {
			break
		}
		for rest := n.buffer[:size]; len(rest) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			rest = rest[end:]
			if len(name) == 0 {
				continue
			}
			for _, dir := range n.folders[watch] {
				file := dir + "/" + string(name)
				if _, seen := places[file]; !seen {
					places[file], notices = len(notices), append(notices, notice{path: file})
				}
				notices[places[file]].add(mask)
			}
		}
	}
	return notices
}

func (n *notice) add(mask uint32) {
	switch {
	case mask&unix.IN_MOVED_TO != 0:
		*n = notice{path: n.path, moved: true}
	case mask&unix.IN_MODIFY != 0:
		n.wrote, n.stopped = true, false
	case mask&unix.IN_CLOSE_WRITE != 0:
		n.stopped = true
	}
}
