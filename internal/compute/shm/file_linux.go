package shm

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/compute/memory"
)

const (
	// arenaBytes is an arena's size. It is only addresses until regions are handed out.
	arenaBytes = 32 << 20
	// processBytes bounds the pages of all the arenas that one process has created.
	processBytes = 128 << 20
	// An arena gets its pages in steps of this size.
	growBytes = 256 << 10

	namePrefix = "muster-payloads-"
	seals      = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL
)

// backedBytes counts towards processBytes.
var backedBytes atomic.Int64

// file is the memfd behind an arena.
type file struct {
	fd int
	// token is the random part of the file's name.
	token string
	// The first `backed` bytes have pages. stunted is set once the machine has had no memory for more.
	backed  int
	stunted bool
}

// Create returns an arena that another process can open.
func Create() (*Arena, error) {
	token := rand.Text()
	fd, err := unix.MemfdCreate(namePrefix+token, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	mapping, err := sealAndMap(fd)
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return &Arena{memory: mapping, file: &file{fd: fd, token: token}}, nil
}

func sealAndMap(fd int) (Mapping, error) {
	if err := unix.Ftruncate(fd, arenaBytes); err != nil {
		return nil, os.NewSyscallError("ftruncate", err)
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return mapFile(fd)
}

func mapFile(fd int) (Mapping, error) {
	mapping, err := unix.Mmap(fd, 0, arenaBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return mapping, os.NewSyscallError("mmap", err)
}

// back makes sure that the file has pages up to an offset. They are allocated here because a refusal is then an error,
// where at the first touch it would be SIGBUS. It also charges them all to this process, and none to the receiver.
func (f *file) back(end int) bool {
	if end <= f.backed {
		return true
	}
	if f.stunted {
		return false
	}
	more := (end - f.backed + growBytes - 1) &^ (growBytes - 1)
	if backedBytes.Add(int64(more)) <= processBytes {
		f.stunted = !memory.Ample(more)
		if !f.stunted && f.allocate(more) {
			f.backed += more
			return true
		}
	}
	backedBytes.Add(-int64(more))
	return false
}

func (f *file) allocate(more int) bool {
	for {
		err := unix.Fallocate(f.fd, 0, int64(f.backed), int64(more))
		if !errors.Is(err, unix.EINTR) {
			f.stunted = err != nil
			return err == nil
		}
	}
}

func (f *file) close() {
	unix.Close(f.fd)
	backedBytes.Add(-int64(f.backed))
}

// Offer returns the text with which another process can open a new arena from Create.
func (a *Arena) Offer() string { return fmt.Sprintf("%d %d %s", os.Getpid(), a.file.fd, a.file.token) }

// Open maps the arena that an offer describes.
//
// It goes through the creator's entry in /proc, which the kernel opens only for the same user and for root. On another
// host, or in another container, the same numbers name some other file or none. So the file is first pinned without being
// opened, and then must prove to have the offer's random name.
func Open(offer string) (Mapping, error) {
	var pid, theirs uint
	var token string
	if _, err := fmt.Sscanf(offer, "%d %d %s", &pid, &theirs, &token); err != nil {
		return nil, fmt.Errorf("the offer is malformed: %w", err)
	}
	pinned, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", pid, theirs), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	defer unix.Close(pinned)
	path := fmt.Sprint("/proc/self/fd/", pinned)
	// A link that cannot be read is empty.
	name, _ := os.Readlink(path)
	if name != "/memfd:"+namePrefix+token+" (deleted)" {
		return nil, errors.New("the offer is from another host")
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	has, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || has&seals != seals || unix.Fstat(fd, &stat) != nil || stat.Size != arenaBytes {
		return nil, errors.New("the offered memory is not sealed at an arena's size")
	}
	return mapFile(fd)
}

// Mapped returns how many arenas a process has mapped, as their creator or as a receiver.
func Mapped(pid int) int {
	// A process that has ended has none.
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	return bytes.Count(maps, []byte("/memfd:"+namePrefix))
}

// Close unmaps a mapping from Open. Nothing may use its slices afterwards.
func (m Mapping) Close() {
	// It fails only for a nil Mapping.
	_ = unix.Munmap(m)
}
