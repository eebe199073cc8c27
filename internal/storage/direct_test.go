package storage

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestALargeFileIsStoredWhole(t *testing.T) {
	data := make([]byte, directFrom+directBlock+4099)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[directFrom-9:])
	store := Dir(t.TempDir())
	for _, size := range []int{directFrom + directBlock, len(data)} {
		err := store.Put(t.Context(), "file", func(w io.Writer) error {
			for part := range slices.Chunk(data[:size], 3<<20+1) {
				if n, err := w.Write(part); err != nil || n != len(part) {
					t.Fatalf("wrote %d of %d: %v", n, len(part), err)
				}
			}
			return nil
		})
		if got, missing := Read(t.Context(), store, "file"); err != nil || !bytes.Equal(got, data[:size]) {
			t.Errorf("%d bytes came back as %d: %v, %v", size, len(got), err, missing)
		}
	}
}

func TestALongReadStartsAnywhere(t *testing.T) {
	data := make([]byte, 4*readBlock+77)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	store := Dir(t.TempDir())
	if err := Write(t.Context(), store, "file", data); err != nil {
		t.Fatal(err)
	}
	for _, offset := range []int{1, readBlock - 1, readBlock, 3 * readBlock, len(data)} {
		file, err := store.Open(t.Context(), "file", int64(offset))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(file)
		if err := errors.Join(err, file.Close()); err != nil || !bytes.Equal(got, data[offset:]) {
			t.Errorf("from %d, %d bytes came back as %d: %v", offset, len(data)-offset, len(got), err)
		}
	}
}
