package storage_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/storage/storagetest"
)

// eachStore holds the tests' store to the same contract as the real ones.
func eachStore(t *testing.T, test func(*testing.T, storage.Store)) {
	t.Run("dir", func(t *testing.T) { test(t, storage.Open(filepath.Join(t.TempDir(), "new"))) })
	t.Run("s3", func(t *testing.T) { test(t, storage.Open(s3test.Folder(t))) })
	t.Run("memory", func(t *testing.T) { test(t, &storagetest.Memory{}) })
}

func write(t *testing.T, s storage.Store, name, text string) {
	t.Helper()
	if err := storage.Write(t.Context(), s, name, []byte(text)); err != nil {
		t.Fatal(err)
	}
}

func wantNames(t *testing.T, s storage.Store, want ...string) {
	t.Helper()
	if got, err := s.List(t.Context(), "a"); err != nil || !slices.Equal(got, want) {
		t.Errorf("listed %q, %v; want %q", got, err, want)
	}
}

func failHalfway(w io.Writer) error {
	_, _ = io.WriteString(w, "half")
	return io.ErrShortWrite
}

func TestAFileAppearsWholeOrNotAtAll(t *testing.T) {
	eachStore(t, func(t *testing.T, s storage.Store) {
		write(t, s, "a/old", "first")
		write(t, s, "a/old", "second")
		for _, name := range []string{"a/old", "a/new"} {
			if err := s.Put(t.Context(), name, failHalfway); !errors.Is(err, io.ErrShortWrite) {
				t.Errorf("got %v", err)
			}
		}
		wantNames(t, s, "a/old")
		if _, err := storage.Read(t.Context(), s, "a/new"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
		for offset, want := range map[int64]string{0: "second", 3: "ond", 99: ""} {
			file, err := s.Open(t.Context(), "a/old", offset)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(file); errors.Join(err, file.Close()) != nil || string(got) != want {
				t.Errorf("from %d: %q, %v", offset, got, err)
			}
		}
	})
}

func TestOneCreatorWins(t *testing.T) {
	eachStore(t, func(t *testing.T, s storage.Store) {
		var winners atomic.Int32
		var racers sync.WaitGroup
		for i := range byte(8) {
			racers.Go(func() {
				err := s.Create(t.Context(), "a/claim", []byte{i})
				if got, _ := storage.Read(t.Context(), s, "a/claim"); err == nil && slices.Equal(got, []byte{i}) {
					winners.Add(1)
				} else if !errors.Is(err, fs.ErrExist) {
					t.Errorf("got %v and %v", got, err)
				}
			})
		}
		racers.Wait()
		if winners.Load() != 1 {
			t.Errorf("%d winners", winners.Load())
		}
		wantNames(t, s, "a/claim")
	})
}

func TestListAndDelete(t *testing.T) {
	eachStore(t, func(t *testing.T, s storage.Store) {
		wantNames(t, s)
		for _, name := range []string{"a/x/2", "a/x-1", "ab/1", "a/x/1"} {
			write(t, s, name, "")
		}
		for range 2 {
			if err := s.Delete(t.Context(), "a/x/1"); err != nil {
				t.Error(err)
			}
		}
		wantNames(t, s, "a/x-1", "a/x/2")
	})
}

func TestDirLeavesNoEmptyFolders(t *testing.T) {
	dir := t.TempDir()
	s := storage.Open(dir)
	write(t, s, "a/deleted/1", "")
	if s.Delete(t.Context(), "a/deleted/1") != nil || s.Put(t.Context(), "a/failed/1", failHalfway) == nil {
		t.Fatal("the wrong operation failed")
	}
	if left, err := os.ReadDir(filepath.Join(dir, "a")); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestDirStaysInsideItsFolder(t *testing.T) {
	outer := t.TempDir()
	write(t, storage.Open(outer), "outside", "kept")
	s := storage.Open(filepath.Join(outer, "job"))
	write(t, s, "inside", "")
	for _, name := range []string{"../outside", filepath.Join(outer, "outside"), ""} {
		_, err := storage.Read(t.Context(), s, name)
		if err == nil || storage.Write(t.Context(), s, name, nil) == nil || s.Delete(t.Context(), name) == nil {
			t.Errorf("%q was allowed", name)
		}
	}
}
