package saved

import (
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
)

// manyRows fill several blocks.
const manyRows = 50_000

// writeMany returns the folder of a model, and the path and content of its weights.
func writeMany(t *testing.T) (dir, weights string, content []byte) {
	dir = filepath.Join(t.TempDir(), Folder)
	testkit.NoError(t, writeLinear(t.Context(), t, dir, manyRows, func() error { return nil }))
	weights = filepath.Join(dir, weightsFile)
	content, err := os.ReadFile(weights)
	testkit.NoError(t, err)
	return dir, weights, content
}

// retrained returns weights of the same shape, whose last row is zero.
func retrained(content []byte) []byte {
	return slices.Concat(content[:len(content)-floatBytes], make([]byte, floatBytes))
}

func keepInMemoryUpTo(t *testing.T, size int64) {
	usual := inMemoryUpTo
	inMemoryUpTo = size
	t.Cleanup(func() { inMemoryUpTo = usual })
}

func TestAnOpenModelOutlivesItsFiles(t *testing.T) {
	for _, limit := range []int64{inMemoryUpTo, 0} {
		keepInMemoryUpTo(t, limit)
		dir, weights, content := writeMany(t)
		m, err := Open(t.Context(), dir)
		testkit.NoError(t, err)
		for _, next := range [][]byte{retrained(content), nil} {
			testkit.NoError(t, os.WriteFile(weights, next, 0o644))
			if got := m.Weights[1].Values[manyRows-1]; got != manyRows {
				t.Fatalf("with %d bytes allowed in memory, the last row has become %v", limit, got)
			}
		}
		testkit.NoError(t, m.Close())
	}
}

func TestOnlyALargeModelNeedsTMPDIR(t *testing.T) {
	dir, _, _ := writeMany(t)
	t.Setenv("TMPDIR", filepath.Join(dir, "absent"))
	m, err := Open(t.Context(), dir)
	testkit.NoError(t, err)
	testkit.NoError(t, m.Close())
	keepInMemoryUpTo(t, 0)
	if _, err := Open(t.Context(), dir); !fault.HasReason(err, fault.OutputUnwritable) {
		t.Errorf("got %v", err)
	}
}

func TestAModelInPlaceGivesItsOwnWeightsOrAnError(t *testing.T) {
	dir, weights, content := writeMany(t)
	m, err := OpenInPlace(t.Context(), dir)
	testkit.NoError(t, err)
	defer m.Close()
	bias, err := m.Read(0, 0, 0)
	testkit.NoError(t, err)
	table, err := m.Read(1, 0, manyRows)
	testkit.NoError(t, err)
	last, err := m.Read(1, manyRows-1, manyRows)
	testkit.NoError(t, err)
	if !slices.Equal(bias.Values, []float32{1}) || !slices.Equal(last.Keys, []uint64{manyRows - 1}) ||
		!slices.Equal(last.Values, []float32{manyRows}) {
		t.Errorf("got %v and %v", bias, last)
	}
	want := crc32.Checksum(slices.Concat(compute.Bytes(bias.Values), compute.Bytes(table.Keys), compute.Bytes(table.Values)), castagnoli)
	if sum, err := m.Checksum(); sum != want || !slices.Equal(m.Rows(), []int{0, manyRows}) {
		t.Errorf("got the checksum %x (%v), not %x, and the rows %v", sum, err, want, m.Rows())
	}
	for _, next := range [][]byte{retrained(content), nil} {
		testkit.NoError(t, os.WriteFile(weights, next, 0o644))
		_, readErr := m.Read(1, manyRows-1, manyRows)
		if loadErr := m.load(); !errors.Is(readErr, errChanged) || !errors.Is(loadErr, errChanged) {
			t.Errorf("got %v and %v", readErr, loadErr)
		}
	}
}

// overwriter acts as a program that rewrites a file while it is being read.
type overwriter func() error

func (o overwriter) Write(p []byte) (int, error) { return len(p), o() }

func TestWeightsThatAreOverwrittenDuringTheFirstReadingAreRefused(t *testing.T) {
	_, weights, content := writeMany(t)
	testkit.NoError(t, os.Chtimes(weights, time.Time{}, time.Unix(1, 0)))
	file, err := os.Open(weights)
	testkit.NoError(t, err)
	defer file.Close()
	_, err = checkFile(file, overwriter(func() error { return os.WriteFile(weights, retrained(content), 0o644) }))
	if !errors.Is(err, errChanged) {
		t.Errorf("got %v", err)
	}
}
