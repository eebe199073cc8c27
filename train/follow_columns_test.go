package train_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// writeDays fills dated folders. The dates of the column shown are in no order, and its name does not tell that it is a clock.
func writeDays(t *testing.T, folder string, users int) {
	for day := range 5 {
		var text strings.Builder
		text.WriteString("y,user,shown\n")
		for i := range 100 {
			shown := newYear.Add(time.Duration(i*37%120) * time.Hour)
			fmt.Fprintf(&text, "%d,u%d,%s\n", (i+day*(i%3))%2, i%users, shown.Format(time.RFC3339))
		}
		path := filepath.Join(folder, "dt="+newYear.AddDate(0, 0, day).Format(time.DateOnly), "rows.csv")
		testkit.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		testkit.NoError(t, os.WriteFile(path, []byte(text.String()), 0o666))
	}
}

func TestAStreamNeedsNoDateFolderToScoreAndHoldsItsClocks(t *testing.T) {
	t.Parallel()
	old := t.TempDir()
	writeDays(t, old, 7)
	earlier := newTrial(t, old)
	earlier.Config.Data.Label, earlier.Config.Train.Epochs = "y", 1
	earlier.run(t)
	fridays := write(t, "fridays.csv", "user,shown\nu1,2020-01-03T10:00:00Z\nu1,2020-01-31T10:00:00Z\n")
	for _, warm := range []bool{false, true} {
		f := newFollower(t)
		// The stream's first rows lie within the earlier data's range.
		writeDays(t, f.folder, 6)
		if warm {
			f.Config.Data.Label = ""
			f.startFrom(earlier.Out)
		} else {
			f.Config.Data.Label = "y"
			f.start()
		}
		f.awaitExamples(500)
		f.stop()
		testkit.WantText(t, "the notes", f.said(), "says when the rows arrived): dt")
		scores := predictions(t, f.predictor(t), fridays)[1:]
		if scores[0][0] != scores[1][0] {
			t.Errorf("warm %v: two Fridays score %v", warm, scores)
		}
		if inputs := watched(t, f.Out, train.WatchOptions{}).State().Inputs; len(inputs) != 2 {
			t.Errorf("warm %v: the inputs are %v", warm, inputs)
		}

		// A resume may state what the model does anyway, and nothing else.
		f.Config.Data.Label, f.Config.Data.Task, f.Config.Data.Categorical = "y", "binary", []string{"user"}
		f.start().awaitExamples(500)
		f.stop()
		f.Config.Data.Label = "shown"
		wantFailure(t, f.start().failure(), fault.Incompatible, "data.label was")

		if warm {
			next := newTrial(t, old)
			next.Config.Train.Epochs, next.Config.Train.InitFrom = 1, f.Out
			next.run(t)
			theirs := python(t, "", "../examples/python/predict.py", filepath.Join(next.Out, "model"), fridays)
			ours := must(strconv.ParseFloat(predictions(t, next.predictor(t), fridays)[1][0], 64))(t)
			if !(math.Abs(ours-theirs[0][0]) <= 1e-5) {
				t.Errorf("%v here and %v there", ours, theirs[0])
			}
		}
	}
}

const listless = `
class Listless(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.table = muster.torch.Embedding(shape.outputs)

    def forward(self, batch):
        return self.table(batch.keys).sum(1)
`

func TestAColumnThatAModuleNeverReadsIsNotUnseen(t *testing.T) {
	t.Parallel()
	r, folder := newModuleTrial(t, shoppers(t, 300, 12), "Listless")
	source := filepath.Join(folder, "net.py")
	testkit.NoError(t, os.WriteFile(source, []byte(testkit.ReadText(source)+"\nimport muster.torch\n"+listless), 0o666))
	r.Config.Data.Label, r.Config.Data.Lists, r.Config.Data.Ignore = "clicked", []string{"seen"}, []string{"amount"}
	r.Config.Train.Epochs = 1
	r.run(t)

	var notes []string
	in := train.Input{Paths: []string{shoppers(t, 300, 24)}, Note: func(line string) { notes = append(notes, line) }}
	testkit.NoError(t, r.predictor(t).WriteCSV(t.Context(), new(strings.Builder), in))
	said := strings.Join(notes, "\n")
	testkit.WantText(t, "the notes", said, "the model never reads column seen", "column Shop_Name: ")
	if strings.Count(said, "unseen") != 1 {
		t.Errorf("the notes are:\n%s", said)
	}
	request := textColumns([][]string{{"seen", "shop name"}, {"i1|i2", "s1"}, {"i3", "new"}})
	answer := must(watched(t, r.Out, train.WatchOptions{}).Score(t.Context(), request))(t)
	if answer.Keys != 2 || answer.Unseen != 1 {
		t.Errorf("%d of %d ids are unseen", answer.Unseen, answer.Keys)
	}
}
