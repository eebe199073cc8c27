package saved

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// writeLinear writes a table of keys from 0 in pages of one row. It calls between after each, and stops at its error.
func writeLinear(ctx context.Context, t *testing.T, dir string, rows int, between func() error) error {
	d := Description{Network: model.Spec{Type: "linear", BucketScale: 1, ValueScale: 1}, Encoding: &feature.Encoding{
		Version: feature.Version, Task: feature.Regression,
		Columns: []feature.Column{{Role: feature.RoleLabel}}, Fields: []feature.Field{{Kind: feature.Sparse}},
	}}
	m, err := model.New(d.Network, d.Encoding)
	if err != nil {
		t.Fatal(err)
	}
	type page = func([]uint64, []float32) error
	return Write(ctx, dir, d, []Source{
		{Parameter: m.Parameters[0], Read: func(p page) error { return p(nil, []float32{1}) }},
		{Parameter: m.Parameters[1], Rows: rows, Read: func(p page) error {
			for key := range uint64(rows) {
				if err := errors.Join(p([]uint64{key}, []float32{float32(key + 1)}), between()); err != nil {
					return err
				}
			}
			return nil
		}},
	}, nil)
}

func TestAModelAppearsWholeOrNotAtAll(t *testing.T) {
	job := t.TempDir()
	dir := filepath.Join(job, Folder)
	wantRows := func(want int) func() error {
		return func() error {
			got := -1
			if m, err := Open(t.Context(), job); err == nil {
				got = len(m.Weights[1].Keys)
				m.Close()
			}
			if got != want {
				t.Errorf("a reader sees %d rows, not %d", got, want)
			}
			return nil
		}
	}
	if err := errors.Join(writeLinear(t.Context(), t, dir, 2, wantRows(-1)), writeLinear(t.Context(), t, dir, 3, wantRows(2))); err != nil {
		t.Fatal(err)
	}
	lost := errors.New("lost")
	if err := writeLinear(t.Context(), t, dir, 4, func() error { return lost }); !errors.Is(err, lost) {
		t.Fatal(err)
	}
	if err := errors.Join(wantRows(3)(), os.Mkdir(filepath.Join(job, ".model.draft-killed"), 0o777)); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(writeLinear(t.Context(), t, dir, 0, nil), wantRows(0)()); err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(job); len(entries) != 1 {
		t.Errorf("drafts are left: %v", entries)
	}
}

// With this many rows a tag has 14 bits, so some of the searches meet another key's.
func TestAnIndexTellsApartKeysWithOneTag(t *testing.T) {
	const rows = 1<<18 - 1
	var table Weights
	var keys []uint64
	var want []float32
	for key := range uint64(rows) {
		table.Keys, table.Values = append(table.Keys, key), append(table.Values, float32(key+1))
		keys, want = append(keys, key, rows+key), append(want, float32(key+1), 0)
	}
	index, err := NewIndex(table)
	if err != nil {
		t.Fatal(err)
	}
	got := make([]float32, len(keys))
	index.Lookup(got, keys, 1)
	for i, key := range keys {
		if got[i] != want[i] || index.Has(key) != (key < rows) {
			t.Fatalf("key %d has the row %v, want %v", key, got[i], want[i])
		}
	}
}

func TestAnIndexFindsEveryRowAndZerosForTheRest(t *testing.T) {
	for _, rows := range []int{0, 1, 64, 1000} {
		var table Weights
		keys, want := []uint64{1 << 63}, []float32{0, 0}
		for key := range uint64(rows) {
			table.Keys, table.Values = append(table.Keys, key), append(table.Values, float32(key), 1)
		}
		keys, want = append(keys, table.Keys...), append(want, table.Values...)
		index, err := NewIndex(table)
		if err != nil {
			t.Fatal(err)
		}
		got := slices.Repeat([]float32{9}, len(want))
		index.Lookup(got, keys, 2)
		if !slices.Equal(got, want) {
			t.Errorf("%d rows: got %v", rows, got)
		}
	}
}
