package train_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
)

// deltaTable writes a table of two files of 100 rows. It returns the second file, and a function that has the table remove that.
func deltaTable(t *testing.T) (dir, second string, remove func()) {
	type row struct {
		Y    int64  `parquet:"y"`
		User string `parquet:"user"`
	}
	dir = t.TempDir()
	testkit.NoError(t, os.Mkdir(filepath.Join(dir, "_delta_log"), 0o777))
	commit := func(version int, actions ...string) {
		path := filepath.Join(dir, "_delta_log", fmt.Sprintf("%020d.json", version))
		testkit.NoError(t, os.WriteFile(path, []byte(strings.Join(actions, "\n")), 0o666))
	}
	const schema = `{"type":"struct","fields":[{"name":"y","type":"long"},{"name":"user","type":"string"}]}`
	actions := []string{
		`{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}`,
		fmt.Sprintf(`{"metaData":{"format":{"provider":"parquet"},"schemaString":%q,"partitionColumns":[]}}`, schema),
	}
	for part, name := range []string{"a.parquet", "b.parquet"} {
		rows := make([]row, 100)
		for i := range rows {
			rows[i] = row{int64((i%4 + part) / 3), fmt.Sprint("u", i%4)}
		}
		testkit.NoError(t, parquet.WriteFile(filepath.Join(dir, name), rows))
		actions = append(actions, fmt.Sprintf(`{"add":{"path":%q,"partitionValues":{}}}`, name))
	}
	commit(0, actions...)
	return dir, filepath.Join(dir, "b.parquet"), func() { commit(1, `{"remove":{"path":"b.parquet"}}`) }
}

func TestAJobSaysThatItsTableHasRemovedAFile(t *testing.T) {
	t.Parallel()
	dir, removed, remove := deltaTable(t)
	r := newTrial(t, dir)
	r.Config.Data.Label, r.Config.Train.Epochs = "y", 2
	r.interrupt(t, 3)
	remove()
	if got := r.run(t).Examples; got != 2*200 {
		t.Errorf("%d examples were applied", got)
	}
	r.wantNote(t, removed+" is no longer in the training data, and still used")
	wantFailure(t, r.try(t.Context()), fault.Incompatible, removed+" is no longer in its training data")
	testkit.NoError(t, os.Remove(removed))
	wantFailure(t, r.try(t.Context()), fault.Incompatible, "must not be vacuumed")
}

func TestAFileThatTheTestTableHasRemovedIsNotScored(t *testing.T) {
	t.Parallel()
	data, _, _ := deltaTable(t)
	test, _, remove := deltaTable(t)
	r := newTrial(t, data)
	r.Config.Data.Label, r.Config.Data.Test, r.Config.Train.Epochs = "y", []string{test}, 1
	before := r.run(t).Test["log_loss"]
	remove()
	got := r.run(t).Test["log_loss"]
	r.Config.Data.Test = []string{filepath.Join(test, "a.parquet")}
	if want := r.run(t).Test["log_loss"]; got == before || got != want {
		t.Errorf("the loss went from %v to %v, and the live file gives %v", before, got, want)
	}
}
