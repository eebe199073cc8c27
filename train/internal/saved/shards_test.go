package saved

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/storage/tensors"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

func TestMain(m *testing.M) {
	defer s3test.Stop()
	m.Run()
}

// writeSharded writes the table of writeLinear with two rows in a shard. It calls between after each, and stops at its error.
func writeSharded(ctx context.Context, dir string, rows int, between func() error) error {
	d := Description{Network: model.Spec{Type: "linear", BucketScale: 1, ValueScale: 1}, Encoding: &feature.Encoding{
		Version: feature.Version, Task: feature.Regression,
		Columns: []feature.Column{{Role: feature.RoleLabel}}, Fields: []feature.Field{{Kind: feature.Sparse}},
	}}
	parameters := testkit.Must(model.New(d.Network, d.Encoding)).Parameters
	bias, table := parameters[0], parameters[1]
	return WriteShards(ctx, dir, d, func() ([]Shard, error) {
		dense, err := WriteDense(ctx, dir, bias, []float32{1})
		if err != nil {
			return nil, err
		}
		shards := []Shard{dense}
		if rows == 0 {
			shards = append(shards, testkit.Must(WriteEmptyTable(ctx, dir, table)))
		}
		for key := uint64(0); key < uint64(rows); key += 2 {
			keys, values := compute.Bytes([]uint64{key, key + 1}), compute.Bytes([]float32{float32(key + 1), float32(key + 2)})
			shard, err := writeShard(ctx, dir, table, tensors.TableOf(table.Name, 2, 1), keys, values)
			shard.Rows = 2
			shards = append(shards, shard)
			if err := errors.Join(err, between()); err != nil {
				return nil, err
			}
		}
		return shards, nil
	}, nil)
}

func goOn() error { return nil }

// wantModel checks every weight of a model that writeLinear or writeSharded has written.
func wantModel(t *testing.T, dir string, rows int) {
	t.Helper()
	m, err := Open(t.Context(), dir)
	testkit.NoError(t, err)
	defer m.Close()
	var want Weights
	for key := range uint64(rows) {
		want.Keys, want.Values = append(want.Keys, key), append(want.Values, float32(key+1))
	}
	bias, table := m.Weights[0], m.Weights[1]
	if !slices.Equal(bias.Values, []float32{1}) || !slices.Equal(table.Keys, want.Keys) || !slices.Equal(table.Values, want.Values) {
		t.Fatalf("the weights are %v, want %d rows", m.Weights, rows)
	}
}

func wantFiles(t *testing.T, dir string, want int) {
	t.Helper()
	if files := testkit.Must(storage.Open(storage.Join(dir, "..")).List(t.Context(), storage.Base(dir))); len(files) != want {
		t.Fatalf("the folder has %v, want %d files", files, want)
	}
}

// onDiskAndS3 gives a test a model's folder of each kind.
func onDiskAndS3(t *testing.T, test func(t *testing.T, dir string)) {
	t.Run("disk", func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "a+b c", Folder)) })
	t.Run("S3", func(t *testing.T) { test(t, storage.Join(s3test.Folder(t), "a+b c", Folder)) })
}

func TestShardsReplaceAModelInOneStepAndLeaveNothingBehind(t *testing.T) {
	onDiskAndS3(t, func(t *testing.T, dir string) {
		ctx := t.Context()
		stillHas := func(rows int) func() error {
			return func() error {
				wantModel(t, dir, rows)
				return nil
			}
		}
		testkit.NoError(t, writeLinear(ctx, t, dir, 3, goOn))
		testkit.NoError(t, storage.Write(ctx, storage.Open(dir), "notes.txt", []byte("mine")))
		testkit.NoError(t, writeSharded(ctx, dir, 6, stillHas(3)))
		wantModel(t, dir, 6)
		// The notes, the description and the bias come on top of the table's shards.
		wantFiles(t, dir, 3+3)

		for failure, files := range map[error]int{fault.ErrUnavailable: 3 + 4, errors.New("diverged"): 3 + 3} {
			turns := 0
			err := writeSharded(ctx, dir, 8, func() error {
				turns++
				if turns < 4 {
					return nil
				}
				return failure
			})
			if !errors.Is(err, failure) {
				t.Fatalf("got %v, want %v", err, failure)
			}
			wantModel(t, dir, 6)
			wantFiles(t, dir, files)
		}
		testkit.NoError(t, writeSharded(ctx, dir, 2, stillHas(6)))
		wantModel(t, dir, 2)
		wantFiles(t, dir, 3+1)

		copied := storage.Join(dir, "..", "copy")
		m := testkit.Must(OpenInPlace(ctx, dir))
		testkit.NoError(t, errors.Join(m.CopyTo(ctx, copied, nil), m.CopyTo(ctx, copied, nil), m.Close()))
		wantFiles(t, copied, 2+1)

		testkit.NoError(t, writeLinear(ctx, t, dir, 1, stillHas(2)))
		wantModel(t, dir, 1)
		wantFiles(t, dir, 3)
		wantModel(t, copied, 2)
	})
}

// A writer checks its right to the folder many times. Here it stalls just after each check in turn, while a successor comes and goes.
func TestAStalledWriterCannotDamageItsSuccessorsModel(t *testing.T) {
	onDiskAndS3(t, func(t *testing.T, dir string) {
		fenced := errors.New("fenced")
		// The stalled writer could wake at any moment, so its draft must be gone before the successor's model appears.
		wantNoDraft := func() error {
			if drafts := testkit.Must(filepath.Glob(filepath.Join(dir, descriptionFile+".*"))); drafts != nil {
				t.Errorf("%v could still be put in place", drafts)
			}
			return nil
		}
		for stallAt := 1; ; stallAt++ {
			testkit.NoError(t, writeSharded(t.Context(), dir, 0, goOn))
			checks := 0
			stale := jobdir.WithVerify(t.Context(), func(context.Context) error {
				checks++
				if checks == stallAt {
					return writeSharded(t.Context(), dir, 4, wantNoDraft)
				} else if checks > stallAt {
					return fenced
				}
				return nil
			})
			err := writeSharded(stale, dir, 2, goOn)
			if checks < stallAt {
				testkit.NoError(t, err)
				wantModel(t, dir, 2)
				return
			}
			wantModel(t, dir, 4)
		}
	})
}

func TestShardsLoadThroughATemporaryFile(t *testing.T) {
	keepInMemoryUpTo(t, 0)
	for _, rows := range []int{0, 40} {
		dir := filepath.Join(t.TempDir(), Folder)
		testkit.NoError(t, writeSharded(t.Context(), dir, rows, goOn))
		wantModel(t, dir, rows)
	}
}

func TestABadShardIsNamed(t *testing.T) {
	for says, spoil := range map[string]func(path, other string) error{
		"is missing":   func(path, _ string) error { return os.Remove(path) },
		"it has 9 byt": func(path, _ string) error { return os.Truncate(path, 9) },
		"is damaged": func(path, _ string) error {
			return os.WriteFile(path, retrained([]byte(testkit.ReadText(path))), 0o666)
		},
		"another model's": func(path, other string) error { return os.WriteFile(path, []byte(testkit.ReadText(other)), 0o666) },
	} {
		dir := filepath.Join(t.TempDir(), Folder)
		testkit.NoError(t, writeSharded(t.Context(), dir, 4, goOn))
		m := testkit.Must(OpenInPlace(t.Context(), dir))
		path := filepath.Join(dir, m.Shards[2].File)
		testkit.NoError(t, spoil(path, filepath.Join(dir, m.Shards[1].File)))
		_, openErr := Open(t.Context(), dir)
		_, readErr := m.ReadShard(t.Context(), 1, 1)
		testkit.WantText(t, "the error of Open", fmt.Sprint(openErr), path, says)
		testkit.WantText(t, "the error of ReadShard", fmt.Sprint(readErr), path, says)
	}
}

func TestABadListOfShardsIsRefused(t *testing.T) {
	dir := filepath.Join(t.TempDir(), Folder)
	testkit.NoError(t, writeSharded(t.Context(), dir, 4, goOn))
	good := testkit.Must(OpenInPlace(t.Context(), dir)).Description
	for _, c := range []struct {
		says  string
		spoil func(s []Shard) []Shard
	}{
		{"0 shards of bias", func(s []Shard) []Shard { return s[1:] }},
		{"0 shards of linear", func(s []Shard) []Shard { return s[:1] }},
		{"listed twice", func(s []Shard) []Shard { return append(s, s[1]) }},
		{"does not have", func(s []Shard) []Shard { return append(s, Shard{Parameter: "other"}) }},
		{"name or size", func(s []Shard) []Shard { s[1].File = "../model/" + s[1].File; return s }},
		{"name or size", func(s []Shard) []Shard { s[1].Rows = 1 << 61; return s }},
		{"it has 2 rows", func(s []Shard) []Shard { s[1].Rows = 1; return s }},
	} {
		bad, text := good, new(bytes.Buffer)
		bad.Shards = c.spoil(slices.Clone(good.Shards))
		testkit.NoError(t, bad.encode(text))
		testkit.NoError(t, os.WriteFile(filepath.Join(dir, descriptionFile), text.Bytes(), 0o666))
		if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %q", err, c.says)
		}
	}
}

func TestOneFileBesideShardsIsTheUsersUnlessItsWriterWasKilled(t *testing.T) {
	dir := filepath.Join(t.TempDir(), Folder)
	testkit.NoError(t, writeSharded(t.Context(), dir, 2, goOn))
	ids := []string{testkit.Must(Identify(t.Context(), dir))}
	testkit.NoError(t, os.WriteFile(filepath.Join(dir, weightsFile), []byte("the shards, joined"), 0o666))
	if err := CheckReplaceable(t.Context(), dir, ids); !errors.Is(err, ErrInTheWay) {
		t.Errorf("got %v", err)
	}
	testkit.NoError(t, CheckReplaceable(jobdir.WithRestart(t.Context()), dir, ids))
}
