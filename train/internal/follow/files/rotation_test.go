//go:build linux

package files

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/muster/muster/internal/storage/find"
)

// compress does what gzip does. The source may look at the folder while both files are there.
func (r *rig) compress(from, to string, look func()) {
	r.t.Helper()
	text, err := os.ReadFile(r.path(from))
	must(r.t, err)
	r.write(to, gzipped(string(text)))
	look()
	must(r.t, os.Remove(r.path(from)))
}

// shift gives each compressed log from a number on the next number.
func (r *rig) shift(from int) {
	for n := 9; n >= from; n-- {
		if _, err := os.Stat(r.path(fmt.Sprintf("app.csv.%d.gz", n))); err == nil {
			r.rename(fmt.Sprintf("app.csv.%d.gz", n), fmt.Sprintf("app.csv.%d.gz", n+1))
		}
	}
}

// wantInAnyOrder is want for rows whose files may wait for each other.
func (r *rig) wantInAnyOrder(numbers []int) {
	r.t.Helper()
	r.until("the end of all waiting", func() bool { return len(r.source.waiting) == 0 })
	slices.Sort(r.got)
	r.want(numbers)
}

// wantAgain reads all ranges on a new worker, as after a rollback.
func (r *rig) wantAgain(numbers []int) {
	r.t.Helper()
	r.restart()
	for _, at := range r.ranges {
		read, err := r.reader.Read(r.t.Context(), at)
		must(r.t, err)
		r.got = append(r.got, numbersOf(read)...)
	}
	r.wantInAnyOrder(numbers)
}

func TestALogThatIsRotatedAndCompressedCountsOnce(t *testing.T) {
	t.Parallel()
	rotations := map[string]func(r *rig, day int, look func()){
		"logrotate": func(r *rig, _ int, look func()) {
			r.shift(1)
			r.rename("app.csv", "app.csv.1")
			r.write("app.csv", "")
			look()
			r.compress("app.csv.1", "app.csv.1.gz", look)
		},
		"logrotate with delaycompress": func(r *rig, day int, look func()) {
			if day > 0 {
				r.compress("app.csv.1", "app.csv.1.gz", look)
			}
			r.shift(1)
			r.rename("app.csv", "app.csv.1")
			r.write("app.csv", "")
		},
		"a name with the date inside": func(r *rig, day int, look func()) {
			dated := fmt.Sprintf("app-2026-01-0%d.csv", day+1)
			r.rename("app.csv", dated)
			r.write("app.csv", "")
			look()
			r.compress(dated, dated+".gz", look)
		},
	}
	for name, rotate := range rotations {
		for _, pace := range []string{"seen step by step", "seen afterwards", "with no coordinator"} {
			t.Run(name+", "+pace, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				look := func() {
					if pace == "seen step by step" {
						r.settle()
					}
				}
				r.write("app.csv", header+rows(0, 5))
				r.want(span(0, 5))
				for day := range 3 {
					first := 5 + 10*day
					r.append("app.csv", rows(first, first+5))
					r.tick()
					rotate(r, day, look)
					r.append("app.csv", header+rows(first+5, first+10))
					if pace == "with no coordinator" {
						r.restart()
					}
					r.wantInAnyOrder(span(first, first+10))
					r.noProblems()
				}
				r.wantAgain(span(0, 35))
			})
		}
	}
}

func TestTheCopyOfATruncatedLogBringsOnlyItsRest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("app.csv", header+rows(0, 5))
	r.want(span(0, 5))
	r.write("app.csv.1", header+rows(0, 8))
	r.write("app.csv", "")
	r.wantInAnyOrder(span(5, 8))
	r.named("app.csv", "has changed")
	r.wantAgain(span(0, 8))
}

func TestAFileThatOnlyBeginsLikeAnotherIsNoCopy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.place("a.csv", header+row(0)+row(1))
	r.place("b.csv", header+row(2)+row(3))
	r.wantInAnyOrder(span(0, 4))
	must(t, os.Remove(r.path("b.csv")))
	r.place("a.csv.1", header+row(0)+row(4))
	r.place("c.csv.gz", gzipped(header+row(2)+row(5)))
	r.wantInAnyOrder([]int{0, 2, 4, 5})
	r.noProblems()
}

func TestAFolderWithATemporaryNameWaitsForItsRename(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.place("day.tmp/1.csv", header+rows(0, 3))
	r.want()
	r.rename("day.tmp", "day")
	r.want(span(0, 3))
}

// Clients of S3 fetch the parts of a large object side by side.
func TestADownloadWaitsUntilItsHolesAreFilled(t *testing.T) {
	t.Parallel()
	const count, from, to = 20_000, 64 << 10, 192 << 10
	r := newRig(t)
	text := []byte(header + rows(0, count))
	download, err := os.Create(r.path("1.csv"))
	must(t, err)
	defer download.Close()
	write := func(from, to int) {
		_, err := download.WriteAt(text[from:to], int64(from))
		must(t, err)
	}
	write(0, from)
	write(to, len(text))
	if !find.HasHole(download.Name()) {
		t.Skip("the file system shows no holes")
	}
	r.want()
	write(from, to)
	must(t, download.Close())
	r.wantInAnyOrder(span(0, count))
	r.noProblems()
}
