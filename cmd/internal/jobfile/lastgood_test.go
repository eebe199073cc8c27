package jobfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestAFolderNoteReplacesOnlyAFolderNote(t *testing.T) {
	src := Source{Path: filepath.Join(t.TempDir(), "job.yaml")}
	testkit.NoError(t, src.writeFolderNote("first"))
	testkit.NoError(t, src.writeFolderNote("second"))
	if note, _ := readRecord[folderNote](src.folderNotePath()); note.Out != "second" {
		t.Errorf("the folder note is %+v", note)
	}
	path := filepath.Join(src.folderNotePath())
	for _, text := range []string{"the output of my job", `{"version": 1}`} {
		save(t, path, text)
		if err := src.writeFolderNote("third"); err == nil || testkit.ReadText(path) != text {
			t.Errorf("the user's file %q became %q, with %v", text, testkit.ReadText(path), err)
		}
	}
}

func TestNoCopyIsKeptInAnotherJobsFolder(t *testing.T) {
	dir, lost := t.TempDir(), errors.New("the folder is another job's")
	live := (&Start{}).live(dir, zap.NewNop())
	live.owned = func() error { return lost }
	err := live.keep("text")
	if entries, _ := os.ReadDir(dir); !errors.Is(err, lost) || len(entries) > 0 {
		t.Errorf("got %v, and the folder holds %v", err, entries)
	}
}
