package jobdir

import (
	"io/fs"
	"os"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestEveryFileOfAStoredJobIsKnown(t *testing.T) {
	for _, job := range []string{"finished", "stopped", "sweep"} {
		stored := os.DirFS("../../../integration/testdata/releases/v0.1/" + job)
		testkit.NoError(t, fs.WalkDir(stored, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !Written(name) {
				t.Errorf("%s of the %s job is taken for the user's", name, job)
			}
			return err
		}))
	}
}

func TestFilesThatOnlyLookLikeMustersAreTheUsers(t *testing.T) {
	for _, name := range []string{
		"checkpoints/01-31/w.pt", "checkpoints/01-31/manifest", "checkpoints/00000001-0000000001/notes.txt",
		"history/1.json", "history/00000001.json.bak", "records/claim-7", "logs/train.log", "logs/worker-0.log.gz",
		"tensorboard/train/events.out.tfevents.1700000000.host.12.0", "model/README.md", "trials/mine/model.json", "old/status.json",
	} {
		if Written(name) {
			t.Errorf("%s is taken for Muster's", name)
		}
	}
}
