package saved_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/train/internal/saved/savedtest"
)

// linear has a bias, and a table of width 1.
var linear = saved.Description{Network: model.Spec{Type: "linear", BucketScale: 1, ValueScale: 1}, Encoding: &feature.Encoding{
	Version: feature.Version, Task: feature.Regression,
	Columns: []feature.Column{{Role: feature.RoleLabel}}, Fields: []feature.Field{{Kind: feature.Sparse}},
}}

type rows = map[uint64]float32

func weightsOf(bias []float32, table rows) []saved.Weights {
	w := []saved.Weights{{Values: bias}, {Keys: slices.Sorted(maps.Keys(table))}}
	for _, key := range w[1].Keys {
		w[1].Values = append(w[1].Values, table[key])
	}
	return w
}

func changesOf(bias []float32, table rows, evicted ...uint64) []saved.Change {
	w := weightsOf(bias, table)
	return []saved.Change{{Weights: w[0]}, {Weights: w[1], Evicted: evicted}}
}

// wantVersion opens a version, or the latest for 0, and compares it.
func wantVersion(t *testing.T, dir string, ask, number int64, bias float32, want rows) *saved.Model {
	t.Helper()
	m, err := saved.OpenNumbered(t.Context(), dir, ask)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	table, err := m.Read(1, 0, m.Rows()[1])
	if err != nil || !slices.Equal(table.Keys, m.Weights[1].Keys) {
		t.Fatalf("Read gives %v and %v, and the weights are %v", table, err, m.Weights[1])
	}
	got := rows{}
	for i, key := range table.Keys {
		got[key] = table.Values[i]
	}
	if m.Published.Number != number || m.Weights[0].Values[0] != bias || !maps.Equal(got, want) || len(table.Keys) != len(want) {
		t.Fatalf("got version %d with %v, want %d with %v and %v", m.Published.Number, m.Weights, number, bias, want)
	}
	return m
}

// threeVersions publishes a chain in which key 1 is evicted and comes back, and key 2 goes for good.
func threeVersions(t *testing.T) (dir string, v [4]*saved.Version) {
	dir = t.TempDir()
	v[1] = savedtest.Full(t, dir, 1, linear, weightsOf([]float32{1}, rows{1: 1, 2: 2, 3: 3}))
	v[2] = savedtest.Delta(t, dir, v[1], changesOf([]float32{2}, rows{2: 20, 4: 40}, 1), nil)
	v[3] = savedtest.Delta(t, dir, v[2], changesOf(nil, rows{1: 100}, 2, 9), nil)
	return dir, v
}

func TestAVersionIsItsChainFolded(t *testing.T) {
	dir, v := threeVersions(t)
	wantVersion(t, dir, 1, 1, 1, rows{1: 1, 2: 2, 3: 3})
	m := wantVersion(t, dir, 2, 2, 2, rows{2: 20, 3: 3, 4: 40})
	wantVersion(t, dir, 0, 3, 2, rows{1: 100, 3: 3, 4: 40})

	changes, err := m.Changes(t.Context(), dir, v[3])
	if err != nil || changes[0].Values != nil || !slices.Equal(changes[1].Evicted, []uint64{2, 9}) || changes[1].Values[0] != 100 {
		t.Errorf("the changes are %v, %v", changes, err)
	}
	if !v[3].Follows(v[2]) || v[3].Follows(v[1]) {
		t.Error("a version follows only the one before it")
	}
	if _, err := saved.OpenNumbered(t.Context(), dir, 7); err == nil || !strings.Contains(err.Error(), "from 1 to 3") {
		t.Errorf("a version that is not there gives %v", err)
	}

	// This full copy has a stale row and one that is about to go. It needs no earlier file.
	savedtest.Delta(t, dir, v[3], changesOf([]float32{4}, rows{3: 30}, 4), weightsOf([]float32{2}, rows{1: 100, 3: 3, 4: 40}))
	for _, file := range slices.Concat(v[1].Full, v[2].Changes, v[3].Changes) {
		if err := os.Remove(filepath.Join(dir, file.Path())); err != nil {
			t.Fatal(err)
		}
	}
	wantVersion(t, dir, 0, 4, 4, rows{1: 100, 3: 30})
}

func TestADamagedVersionIsPassedOver(t *testing.T) {
	dir, v := threeVersions(t)
	for _, name := range []string{versions.Path(2), v[2].Changes[0].Path()} {
		path := filepath.Join(dir, name)
		sound, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		// A manifest's last line end is left alone.
		forms := [][]byte{append(slices.Clone(sound), 0)}
		for at := 0; at < len(sound)-1; at += 3 {
			flipped := slices.Clone(sound)
			flipped[at] ^= 1
			forms = append(forms, flipped, sound[:at])
		}
		for _, form := range forms {
			if err := os.WriteFile(path, form, 0o666); err != nil {
				t.Fatal(err)
			}
			m := wantVersion(t, dir, 0, 1, 1, rows{1: 1, 2: 2, 3: 3})
			if !errors.Is(m.PassedOver, versions.ErrDamaged) || !strings.Contains(m.PassedOver.Error(), name) {
				t.Fatalf("with %q in %s: %v", form, name, m.PassedOver)
			}
		}
		if err := os.WriteFile(path, sound, 0o666); err != nil {
			t.Fatal(err)
		}
	}

	v4 := savedtest.Delta(t, dir, v[3], changesOf(nil, rows{1: float32(math.Inf(1))}), nil)
	m := wantVersion(t, dir, 0, 3, 2, rows{1: 100, 3: 3, 4: 40})
	if _, err := m.Changes(t.Context(), dir, v4); err == nil || !strings.Contains(err.Error(), "not finite") {
		t.Errorf("an infinite weight gives %v", err)
	}
	if err := os.Remove(filepath.Join(dir, v[1].Full[0].Path())); err != nil {
		t.Fatal(err)
	}
	if _, err := saved.Open(t.Context(), dir); !versions.Unsound(err) {
		t.Errorf("with no sound version: %v", err)
	}
}

func TestALaterFormatOfVersionsIsRefused(t *testing.T) {
	dir, _ := threeVersions(t)
	path := filepath.Join(dir, versions.Path(3))
	text := []byte(`{"version":2,"number":"three"}`)
	content := fmt.Appendf(nil, `{"crc32c":%d,"manifest":%s}`, versions.Attach("", text).CRC32C, text)
	if err := os.WriteFile(path, content, 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := saved.Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
}
