package tensors

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/muster/muster/internal/words"
)

func writeSample(t testing.TB) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "t"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	w, err := NewWriter(file, []Info{{"rows", F32, []int{3, 1}}, {"keys", U64, []int{3}}, {"none", U64, []int{0}}})
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(w.Append("rows", words.Bytes([]float32{1, 2})), w.Append("keys", words.Bytes([]uint64{7, 8, 1 << 63})))
	if w.Finish() == nil || w.Append("rows", make([]byte, 8)) == nil {
		t.Fatal("too little or too much data was accepted")
	}
	if err := errors.Join(err, w.Append("rows", words.Bytes([]float32{3})), w.Finish()); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestInterleavedTensorsReadBack(t *testing.T) {
	f, err := Map(writeSample(t))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	rows, rowsErr := f.Floats("rows", 3, 1)
	keys, keysErr := f.Keys("keys")
	none, noneErr := f.Keys("none")
	if err := errors.Join(rowsErr, keysErr, noneErr); err != nil || len(none) != 0 ||
		!slices.Equal(rows, []float32{1, 2, 3}) || !slices.Equal(keys, []uint64{7, 8, 1 << 63}) {
		t.Fatal(rows, keys, none, err)
	}
	if _, err := f.Floats("rows", 1, 3); err == nil {
		t.Error("a wrong shape was accepted")
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	file := writeSample(t)
	info, err := file.Stat()
	if err != nil {
		t.Fatal(err)
	}
	for size := info.Size() - 1; size >= 0; size-- {
		if err := file.Truncate(size); err != nil {
			t.Fatal(err)
		}
		if f, err := Map(file); err == nil {
			if _, err := f.Floats("rows", 3, 1); err == nil {
				t.Errorf("a file cut to %d bytes was read", size)
			}
			f.Close()
		}
	}
}

func FuzzHeader(f *testing.F) {
	content, err := os.ReadFile(writeSample(f).Name())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		var file File
		if len(content) < 8 || file.parse(content) != nil {
			return
		}
		if keys, err := file.Keys("keys"); err == nil {
			if rows, err := file.Floats("rows", len(keys), 1); err == nil && len(rows) != len(keys) {
				t.Fatalf("%d rows for %d keys", len(rows), len(keys))
			}
		}
	})
}
