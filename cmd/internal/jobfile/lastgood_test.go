package jobfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestASignpostReplacesOnlyASignpost(t *testing.T) {
	src := Source{Path: filepath.Join(t.TempDir(), "job.yaml")}
	testkit.NoError(t, src.writeSignpost("first"))
	testkit.NoError(t, src.writeSignpost("second"))
	if post, _ := readRecord[signpost](src.signpost()); post.Out != "second" {
		t.Errorf("the signpost is %+v", post)
	}
	path := filepath.Join(src.signpost())
	for _, text := range []string{"the output of my job", `{"version": 1}`} {
		save(t, path, text)
		if err := src.writeSignpost("third"); err == nil || testkit.ReadText(path) != text {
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
