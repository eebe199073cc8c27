package find

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

// Another machine's writes to a shared folder bring no notices.
func TestSweepsAloneComeToTheFilesOfABatchJob(t *testing.T) {
	t.Parallel()
	for _, given := range []string{"in [1]", "in [1]/*/a*", "in [1]/*/", "in [1]/b/a.csv"} {
		t.Run(given, func(t *testing.T) {
			t.Parallel()
			top := t.TempDir()
			at := func(name string) string { return filepath.Join(top, "in [1]", name) }
			write := func(name, text string) {
				testkit.NoError(t, os.MkdirAll(filepath.Dir(at(name)), 0o755))
				testkit.NoError(t, os.WriteFile(at(name), []byte(text), 0o644))
			}
			w, err := Watch([]string{top + "/" + given}, "")
			testkit.NoError(t, err)
			defer w.Close()
			w.roots[0].lister.(*tree).notices.close()
			sizes := map[string]int64{}
			// catchUp looks until the watcher vouches for this moment, and then compares what it has said with a listing.
			catchUp := func() {
				t.Helper()
				for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
					news, err := w.Look(t.Context())
					testkit.NoError(t, err)
					testkit.NoError(t, news.Failure)
					maps.DeleteFunc(sizes, func(path string, _ int64) bool { return slices.Contains(news.Gone, path) })
					for _, seen := range news.Seen {
						sizes[seen.Path] = seen.Size
					}
					if news.AsOf.After(began) {
						break
					}
				}
				// A listing fails if there is no file.
				files, _ := NewFinder().Files(t.Context(), top+"/"+given)
				want := map[string]int64{}
				for _, file := range files {
					version, err := Stat(file.Path)
					testkit.NoError(t, err)
					want[file.Path] = version.Size
				}
				if !maps.Equal(sizes, want) {
					t.Fatalf("the watcher has %v, want %v", sizes, want)
				}
			}
			catchUp()
			for _, name := range []string{"a.csv", "b/a.csv", "b/c.csv", "b/.a.csv", "b/a.md", "_c/a.csv", "d/a/e.csv"} {
				write(name, "1")
			}
			catchUp()
			if len(sizes) == 0 {
				t.Fatal("no file was found")
			}
			write("b/a.csv", "12")
			testkit.NoError(t, os.Rename(at("d"), at("f")))
			testkit.NoError(t, os.Remove(at("b/c.csv")))
			catchUp()
			testkit.NoError(t, os.RemoveAll(at("")))
			write("b/a.csv", "123")
			catchUp()
		})
	}
}
