//go:build linux

package files

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/train/internal/dataset"
)

func TestAnEarlierJobsRowsArePassedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("same.csv", header+rows(0, 50))
	r.write("grows.csv", header+strings.TrimSpace(rows(50, 60)))
	r.write("packed.csv.gz", gzipped(header+rows(60, 70)))
	r.write("rotated.csv", header+rows(70, 80))
	r.write("moved.csv", header+rows(80, 90))
	r.write("../tables/a.parquet", asParquet(t, 90, 99, 4))
	r.write("../tables/b.parquet", asParquet(t, 100, 109, 4))
	var scans []*dataset.Description
	for _, folder := range []string{r.dir, r.path("../tables")} {
		scan, _, err := dataset.Scan(t.Context(), []string{folder}, numbered)
		must(t, err)
		scans = append(scans, scan.OnlyFiles())
	}
	r.config.Paths = append(r.config.Paths, r.path("../tables"))
	restart := func() {
		r.restart()
		for _, scan := range scans {
			r.source.PassOver(scan)
		}
	}
	r.tick()
	r.touch("../tables/b.parquet")
	r.append("grows.csv", "\n"+row(200))
	r.append("packed.csv.gz", gzipped(row(201)))
	r.write("rotated.csv.1.gz", gzipped(header+rows(70, 80)+row(202)))
	r.write("rotated.csv", header+row(203))
	r.rename("moved.csv", "b/other.csv")
	r.write("new.csv", header+row(204))
	restart()
	r.until("the new rows", func() bool { return len(r.got) >= 5 })
	r.wantInAnyOrder(span(200, 205))
	notes := strings.Join(r.notes, "\n")
	if strings.Count(notes, "passing over") != 1 || !strings.Contains(notes, "rotated.csv: the file no") {
		t.Errorf("the notes are %q", r.notes)
	}
	r.append("same.csv", row(205))
	restart()
	r.want([]int{205})
	r.noProblems()
}

func TestADeletedFilesNameCountsAgainOnlyForOtherRows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		text  string
		want  []int
		named bool
	}{
		"other": {rows(5, 9), span(5, 9), false}, "longer": {rows(0, 7), span(5, 7), false},
		"cut": {rows(1, 9), nil, true}, "sorted": {rows(2, 4) + rows(0, 2), nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, func(r *rig) { r.limits.gap = 0 })
			r.write("a.csv", header+rows(0, 5))
			r.want(span(0, 5))
			must(t, os.Remove(r.path("a.csv")))
			r.want()
			r.tick()
			r.write("a.csv", "")
			r.want()
			r.append("a.csv", header+c.text)
			r.want(c.want)
			if c.named {
				r.named("a.csv", "changed")
			} else {
				r.noProblems()
			}
		})
	}
}

func TestALateFileIsNotDeletableAndIsNoProblemOnceItCounts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.place("new.csv", header+row(0))
	r.want([]int{0})
	r.place("old.csv", header+row(1), ago(3*day))
	r.want()
	r.named("old.csv", "its modification time")
	r.rename("old.csv", "older.csv")
	r.want()
	changed := r.source.listed[r.path("older.csv")].Changed
	r.source.asOf = time.Now().Add(time.Hour)
	r.source.publish()
	if before := r.status().DeletableBefore; before.IsZero() || !before.Before(changed) {
		t.Errorf("files before %v may be deleted, and the late one came at %v", before, changed)
	}
	r.touch("older.csv")
	r.want([]int{1})
	for range 2 {
		r.restart()
		r.want()
		r.noProblems()
		r.compact()
	}
	if status := r.status(); status.LateFiles != 0 {
		t.Errorf("the status is %+v", status)
	}
}

func TestFilesWithEqualBytesCountUnlessOneIsNamedAsACopy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("11.csv", header+rows(0, 40))
	r.want(span(0, 40))
	r.restart()
	r.write("11 (1).csv", header+rows(0, 40))
	r.write("10.csv.bak", header+rows(40, 50))
	r.write("12.csv", header+rows(0, 40))
	r.want(span(0, 40))
	r.named("11 (1).csv", "the same bytes as "+r.path("11.csv"))
}

func TestAStrayFileIsNoLagAndAMissingFolderIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("notes.txt", "call Ann\nfix this\n")
	r.want()
	r.noProblems()
	r.source.limits.patience = 0
	r.touch("notes.txt")
	r.until("a report", func() bool { return len(r.status().Problems) > 0 })
	r.named("notes.txt", "holds back deletable_before")
	if line := describeEmpty([]string{r.dir, r.path("lgos/*.csv")}); !strings.Contains(line, "lgos/ does not exist") {
		t.Errorf("the line is %q", line)
	}
}
