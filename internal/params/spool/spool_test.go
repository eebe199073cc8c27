package spool

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"runtime"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func written(t *testing.T, space Space, size int) (*Spool, []byte) {
	t.Helper()
	content := make([]byte, size)
	testkit.Must(rand.Read(content))
	s := space.OnDisk()
	s.Add(content)
	testkit.NoError(t, s.Finish())
	return s, content
}

func TestSpoolsShareOneFileAndReuseItsBlocks(t *testing.T) {
	space := NewSpace(nil, "")
	sizes := []int{0, 10, blockBytes, 3*blockBytes + 7}
	spools, contents := make([]*Spool, len(sizes)), make([][]byte, len(sizes))
	for range 5 {
		for i, size := range sizes {
			old := spools[i]
			spools[i], contents[i] = written(t, space, size)
			old.Close()
		}
	}
	for i, s := range spools {
		var whole bytes.Buffer
		testkit.Must(s.WriteTo(&whole))
		tail := make([]byte, sizes[i]/2)
		from := sizes[i] - len(tail)
		testkit.NoError(t, s.Read(tail, from))
		if !bytes.Equal(whole.Bytes(), contents[i]) || !bytes.Equal(tail, contents[i][from:]) {
			t.Errorf("the %d bytes differ", sizes[i])
		}
	}
	if live, largest := 6, 4; space.file.blocks > live+largest {
		t.Errorf("the file has %d blocks", space.file.blocks)
	}
	for _, s := range spools {
		s.Close()
	}
	if space.file.file != nil {
		t.Error("the file is still open")
	}
}

func TestASpoolThatIsDroppedGivesUpItsBlocks(t *testing.T) {
	space := NewSpace(nil, "")
	written(t, space, 10)
	for open := true; open; runtime.GC() {
		space.file.mu.Lock()
		open = space.file.file != nil
		space.file.mu.Unlock()
	}
}

func TestALackOfOpenFilesIsNotBlamedOnTheFolder(t *testing.T) {
	err := Space{Folder: "job"}.explain(&fs.PathError{Op: "open", Path: "job/records/probe-1", Err: syscall.EMFILE})
	testkit.WantText(t, "the error", err.Error(), "ulimit -n")
}
