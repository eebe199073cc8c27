package train_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// histories writes a row for each of 600 items, with a list that describes its user.
func histories(t *testing.T) string {
	text := "user,seen,item,y\n"
	for i := range 1200 {
		text += fmt.Sprintf("u%d,a%d|b%d,i%d,%d\n", i%31, i%31%5, i%31%7, i%600, (i%31+i%600)%2)
	}
	return write(t, "histories.csv", text)
}

func longHistory(items int) string { return strings.Repeat("a1|", items-1) + "b2" }

// It counts the allocations of the whole process, so it is not parallel.
func TestASmallRequestForTopItemsTakesLittleMemory(t *testing.T) {
	r := pairTrial(t, histories(t))
	r.Config.Model.Type, r.Config.Data.Lists = "deepfm", []string{"seen"}
	r.run(t)
	l := watched(t, r.Out, train.WatchOptions{})

	// With one core and no collection, each batch finds the memory of the last in its pool.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	answer := must(l.Recommend(t.Context(), []train.Column{textColumn("user", "u1"), textColumn("seen", longHistory(1<<13))}, 600, nil))(t)
	runtime.ReadMemStats(&after)
	// The race detector empties pools at random.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 300<<20 && !compute.RaceEnabled() {
		t.Errorf("a history of 24 KiB has allocated %d MiB", allocated>>20)
	}
	if items := slices.Compact(slices.Sorted(slices.Values(answer.Columns[2].Text))); len(items) != 600 {
		t.Errorf("%d of the 600 items were ranked", len(items))
	}

	longID := textColumn("user", strings.Repeat("u", 1<<16))
	must(l.Recommend(t.Context(), []train.Column{longID, textColumn("seen", "a1")}, 5, nil))(t)
	_, err := l.Recommend(t.Context(), []train.Column{longID, textColumn("seen", "a1")}, 600, nil)
	wantRefused(t, err, "repeat the users")
	_, err = l.Recommend(t.Context(), []train.Column{longID, textColumn("seen", make([]string, 600)...)}, 1, nil)
	wantRefused(t, err, "repeat the users")
}

const paddedTowers = `
class Padded(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.ids = muster.torch.Embedding(4)

    def user_vectors(self, batch):
        assert batch["seen"].numel() <= 1 << 20, "many short lists were padded to a long one"
        return self.ids(batch["user"]) + self.ids(batch["seen"]).sum(1)

    def item_vectors(self, batch):
        return self.ids(batch["item"])
`

func TestALiveModuleRecommendsAsRecommendDoes(t *testing.T) {
	t.Parallel()
	r, folder := newModuleTrial(t, histories(t), "Padded")
	source := filepath.Join(folder, "net.py")
	testkit.NoError(t, os.WriteFile(source, []byte(testkit.ReadText(source)+paddedTowers), 0o666))
	data := &r.Config.Data
	data.Label, data.Task, data.User, data.Item = "", "retrieval", "user", "item"
	data.Lists, data.Ignore, r.Config.Train.Epochs = []string{"seen"}, []string{"y"}, 1
	r.run(t)
	l := watched(t, r.Out, train.WatchOptions{})
	wantLiveAsRecommend(t, l, r.predictor(t), [][]string{{"user", "seen"}, {"u3", "a3|b3"}, {"u5", "a0|b5"}, {"new", "a1"}})

	seen := textColumn("seen", append(slices.Repeat([]string{"a1"}, 255), longHistory(1<<13))...)
	answer := must(l.Recommend(t.Context(), []train.Column{textColumn("user", "u3"), seen}, 1, nil))(t)
	if len(answer.Columns[2].Text) != 256 {
		t.Errorf("256 rows got %d items", len(answer.Columns[2].Text))
	}
}
