package storage

import (
	"os"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestAFileWithTheSameSizeAndTimeCanStillBeAReplacement(t *testing.T) {
	dir := Dir(t.TempDir())
	path := Join(string(dir), "a")
	put := func() {
		testkit.NoError(t, Write(t.Context(), dir, "a", []byte("1")))
		testkit.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
	}
	put()
	file, err := OpenFile(t.Context(), path)
	testkit.NoError(t, err)
	defer file.Close()
	for _, want := range []bool{false, true} {
		if got, err := Replaced(t.Context(), file, path); got != want || err != nil {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
		put()
	}
}
