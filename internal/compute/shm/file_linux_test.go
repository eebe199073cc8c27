package shm

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/testing/testkit"
)

func create(t *testing.T) *Arena {
	arena := testkit.Must(Create())
	t.Cleanup(arena.Close)
	return arena
}

func TestAMappingOutlivesItsArena(t *testing.T) {
	arena := create(t)
	mapping := testkit.Must(Open(arena.Offer()))
	defer mapping.Close()
	region, _ := arena.Alloc(5)
	seen, _ := mapping.Slice(region.At, 5)
	arena.Close()
	// A region that is still being written stays mapped.
	copy(region.Bytes, "whole")
	region.Free()
	if string(seen) != "whole" || Mapped(os.Getpid()) != 1 {
		t.Errorf("the receiver sees %q, and %d mappings are left", seen, Mapped(os.Getpid()))
	}
}

func TestAnArenaCannotBeResized(t *testing.T) {
	fd := create(t).file.fd
	for _, size := range []int64{0, 2 * arenaBytes} {
		if err := unix.Ftruncate(fd, size); !errors.Is(err, unix.EPERM) {
			t.Errorf("a size of %d gives %v", size, err)
		}
	}
}

func TestOpenTakesOnlyTheArenaThatWasOffered(t *testing.T) {
	arena, other := create(t), create(t)
	offer := func(fd int) string { return fmt.Sprint(os.Getpid(), " ", fd, " ", arena.file.token) }
	lookalike := func(size int64, seals int) string {
		fd := testkit.Must(unix.MemfdCreate(namePrefix+arena.file.token, unix.MFD_ALLOW_SEALING))
		t.Cleanup(func() { unix.Close(fd) })
		testkit.NoError(t, unix.Ftruncate(fd, size))
		testkit.Must(unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals))
		return offer(fd)
	}
	ordinary := testkit.Must(os.Create(t.TempDir() + "/file"))
	defer ordinary.Close()
	for name, offer := range map[string]string{
		"nothing":          "",
		"a path":           "self ../cwd token",
		"no such file":     offer(1 << 30),
		"an ordinary file": offer(int(ordinary.Fd())),
		"another arena":    offer(other.file.fd),
		"an unsealed file": lookalike(arenaBytes, 0),
		"a short file":     lookalike(arenaBytes/2, seals),
	} {
		if mapping, err := Open(offer); err == nil {
			mapping.Close()
			t.Errorf("%s was mapped", name)
		}
	}
	testkit.Must(Open(offer(arena.file.fd))).Close()
}

func TestThousandsOfArenasLeaveNothingBehind(t *testing.T) {
	files := func() int { return len(testkit.Must(os.ReadDir("/proc/self/fd"))) }
	before := files()
	for i := range 2000 {
		arena := testkit.Must(Create())
		mapping := testkit.Must(Open(arena.Offer()))
		region, fits := arena.Alloc(1)
		if !fits {
			t.Fatalf("arena %d has no room", i)
		}
		if i%2 == 0 {
			region.Free()
		}
		arena.Close()
		region.Free()
		mapping.Close()
	}
	if mapped := Mapped(os.Getpid()); mapped != 0 || files() != before || backedBytes.Load() != 0 {
		t.Errorf("%d mappings, %d files and %d bytes are left", mapped, files()-before, backedBytes.Load())
	}
}

func TestAllArenasOfAProcessShareOneBound(t *testing.T) {
	backedBytes.Add(processBytes - growBytes)
	defer backedBytes.Add(growBytes - processBytes)
	first, second := create(t), create(t)
	taken, firstFits := first.Alloc(1)
	if _, secondFits := second.Alloc(1); !firstFits || secondFits {
		t.Fatalf("with room for one, the arenas have room: %t and %t", firstFits, secondFits)
	}
	taken.Free()
	first.Close()
	region, fits := second.Alloc(1)
	defer region.Free()
	if !fits {
		t.Error("a closed arena's pages still count")
	}
}
