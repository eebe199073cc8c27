package train_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestAWarmStartPassesOverTheEarlierJobsRowsOrSaysThatItCannot(t *testing.T) {
	t.Parallel()
	f := newFollower(t)
	batch := newTrial(t, f.move(table(t, "binary", 300, 1)))
	batch.Config.Train.Epochs = 1
	batch.run(t)
	refresh := newTrial(t, f.move(table(t, "binary", 200, 2)))
	refresh.Config.Train.Epochs, refresh.Config.Train.InitFrom = 1, batch.Out
	refresh.run(t)
	bare := t.TempDir()
	testkit.NoError(t, os.CopyFS(bare, os.DirFS(filepath.Join(refresh.Out, "model"))))
	says := func(f *follower, words string) {
		t.Helper()
		f.stop()
		if !strings.Contains(f.said(), words) {
			t.Errorf("want %q in:\n%s", words, f.said())
		}
	}

	f.move(table(t, "binary", 50, 3))
	f.startFrom(filepath.Join(refresh.Out, "model")).awaitExamples(50)
	says(f, "passing over the rows that the earlier job has trained on")

	for from, words := range map[string]string{f.Out: "trains again on all that is still there", bare: "has no record of"} {
		next := newFollower(t)
		next.Config.Data.Train = f.Config.Data.Train
		next.startFrom(from).awaitExamples(550)
		says(next, words)
	}
}
