//go:build linux

package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/follow"
)

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

const day = 24 * time.Hour

func TestARenamedFileIsTakenAtOnceAndAnyOtherWhenQuiet(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.config.Options.Quiet, r.config.Paths = time.Hour, []string{r.path("later")} })
	r.want()
	if len(r.notes) != 1 || !strings.Contains(r.notes[0], "waiting for files") {
		t.Errorf("the notes are %q", r.notes)
	}
	r.write("later/slow.csv", header+rows(0, 3))
	r.want()
	r.place("later/quick.csv", header+strings.TrimSpace(rows(3, 6)))
	r.write("../whole/part.csv", header+rows(6, 9))
	r.want(span(3, 6))
	r.rename("../whole", "later/whole")
	r.want(span(6, 9))
	if status := r.status(); status.LagFiles != 1 || status.LagSeconds <= 0 || status.Files != 2 {
		t.Errorf("the status is %+v", status)
	}
}

func TestAFileThatNeverRestsIsReadToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.config.Options.Quiet = 200 * time.Millisecond })
	r.write("log.csv", header)
	written := 0
	r.until("a row", func() bool {
		r.append("log.csv", row(written))
		written++
		return len(r.got) > 0
	})
	r.until("the last row", func() bool { return len(r.got) == written })
	r.want(span(0, written))
}

func TestWhatIsHalfWrittenWaits(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"a.csv": header + rows(0, 3), "a.jsonl": asJSON(0, 3), "a.gz": gzipped(header + rows(0, 3)), "a.parquet": asParquet(t, 0, 3, 2),
		"a.tfrecord": asExamples(0, 3), "quoted.csv": header + "\"two\nlines\",1.5,0\n" + rows(1, 3),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			out, err := os.Create(r.path(name))
			must(t, err)
			step := len(text)/100 + 1
			for some := range slices.Chunk([]byte(text), step) {
				if whole := strings.HasSuffix(name, "gz") || name == "a.parquet"; whole && len(r.got) > 0 {
					t.Fatalf("the rows %v came before the file was whole", r.got)
				}
				_, err := out.Write(some)
				must(t, err)
				r.settle()
			}
			must(t, out.Close())
			r.want(span(0, 3))
			r.noProblems()
		})
	}
}

func TestALastLineWithoutItsEndCountsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("a.csv", header+strings.TrimSpace(rows(0, 2)))
	r.want(span(0, 2))
	r.restart()
	r.append("a.csv", "\n"+strings.TrimSpace(row(2)))
	r.want(span(2, 3))
	r.append("a.csv", "7")
	r.want()
	r.append("a.csv", "\n"+row(3))
	r.want(span(3, 4))
	r.named("a.csv", "line 4 was taken before it had an end")

	// This writer ends its lines, so one that looks whole is not.
	r.append("a.csv", "u1,1.5,4")
	r.want()
	r.append("a.csv", "0\n")
	r.want([]int{40})
}

func TestOtherChangesAreNamedAndNeverCountTwice(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*rig){
		"rewritten": func(r *rig) { r.write("a.csv", header+row(9)+rows(0, 6)) },
		"same size": func(r *rig) { r.write("a.csv", header+rows(0, 2)+row(7)+rows(3, 5)) },
		"truncated": func(r *rig) { r.write("a.csv", header+rows(0, 2)) },
		"emptied":   func(r *rig) { r.write("a.csv", "") },
		"replaced":  func(r *rig) { r.place("a.csv", header+rows(1, 9)) },
		"parquet":   func(r *rig) { r.place("a.csv", asParquet(t, 0, 9, 9)) },
		"edited with a backup": func(r *rig) {
			r.rename("a.csv", "a.csv.bak")
			r.write("a.csv", header+rows(0, 2)+rows(3, 9))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.write("a.csv", header+rows(0, 5))
			r.want(span(0, 5))
			r.tick()
			change(r)
			r.want()
			r.append("a.csv", rows(0, 9))
			r.restart()
			r.want()
			r.named("a.csv", "changed other than by growing")
			r.place("a.csv", header+rows(0, 7))
			r.want(span(5, 7))
			if status := r.status(); status.ChangedFiles != 1 || status.Files != 1 {
				t.Errorf("the status is %+v", status)
			}
		})
	}
}

func TestRotationLinksAndTouchesBringNoNewData(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"", "*.csv"} {
		r := newRig(t, func(r *rig) { r.config.Paths = []string{r.path(pattern)} })
		r.write("app.csv", header+rows(0, 3))
		must(t, os.Symlink("app.csv", r.path("latest.csv")))
		r.want(span(0, 3))
		must(t, os.Remove(r.path("latest.csv")))
		r.touch("app.csv")
		r.want()
		r.append("app.csv", rows(3, 5))
		r.rename("app.csv", "app.csv.1")
		r.tick()
		r.write("app.csv", header+rows(5, 8))
		r.settle()
		slices.Sort(r.got)
		r.want(span(3, 8))
		r.restart()
		if read, err := r.reader.Read(t.Context(), r.ranges[0]); err != nil || !slices.Equal(numbersOf(read), span(0, 3)) {
			t.Errorf("the first range cannot be read again: %v", err)
		}
		r.want()
		r.write("app.csv.1.gz", gzipped(header+rows(0, 5)))
		must(t, os.Remove(r.path("app.csv.1")))
		r.want()
		r.noProblems()
	}
}

func TestALostFileFailsByNameOrIsPassedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.place("1.csv", header+rows(0, 3), ago(4*time.Second))
	r.place("2.csv", header+rows(3, 6), ago(3*time.Second))
	r.place("3.parquet", asParquet(t, 6, 9, 9), ago(2*time.Second))
	r.place("4.csv", header+rows(9, 12), ago(time.Second))
	r.want(span(0, 12))
	must(t, os.Remove(r.path("1.csv")))
	r.write("2.csv", header+rows(4, 7))
	r.write("3.parquet", asParquet(t, 5, 8, 9))
	_, err := r.reader.Read(t.Context(), r.ranges[0])
	data, ok := errors.AsType[*dataset.DataError](err)
	if !ok || data.Path != r.path("1.csv") || !strings.Contains(err.Error(), "skip_lost") {
		t.Fatalf("the error is %v", err)
	}
	r.config.Options.SkipLost = true
	r.restart()
	read, err := r.reader.Read(t.Context(), r.ranges[0])
	must(t, err)
	if !slices.Equal(numbersOf(read), span(9, 12)) || !slices.Equal(read.Places, []int32{9, 10, 11}) ||
		read.Lost != 9 || len(read.LostFiles) != 3 {
		t.Errorf("read %v at %v, and lost %d: %q", numbersOf(read), read.Places, read.Lost, read.LostFiles)
	}
}

func TestStrayFilesHoldNothingUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.limits.patience, r.config.Folder = 0, r.path("job") })
	r.write("job/"+jobdir.JobRecord, "muster record 1\n")
	for _, name := range []string{".a.csv", "_temporary/a.csv", "a.csv.tmp", "README.md", "job/logs/coordinator.log"} {
		r.write(name, header+rows(100, 103))
	}
	long := gzipped(header + rows(0, 100_000))
	r.write("empty.csv", "")
	r.place("photo.png", "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR")
	r.place("other.csv", "a,b\n1,2\n")
	r.place("cut.csv.gz", long[:len(long)-9])
	r.place("good.csv", header+row(0))
	r.want([]int{0})
	for _, name := range []string{"photo.png", "other.csv", "cut.csv.gz"} {
		r.named(name, "")
	}
	for _, name := range []string{"photo.png", "other.csv"} {
		must(t, os.Remove(r.path(name)))
	}
	r.write("cut.csv.gz", gzipped(header+rows(1, 50)))
	r.want(span(1, 50))
	r.noProblems()

	r.place("bad.csv", header+rows(50, 40_000)+"u\xff,1,1\n\"stray,1,1\nu1,1\n"+row(40_000))
	r.settle()
	if r.bad != 3 || !slices.Equal(r.got, span(50, 40_001)) {
		t.Errorf("%d rows were bad, and %d good", r.bad, len(r.got))
	}
}

func TestOtherColumnsAreToldOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for n := range 3 {
		r.place(fmt.Sprint(n, ".csv"), fmt.Sprintf("user,colour,n\nu1,red,%d\n", n))
		r.want([]int{n})
	}
	r.named(".csv", `lacks "price"`)
	if len(r.notes) != 2 || !strings.Contains(strings.Join(r.notes, ""), `"colour", which is ignored`) {
		t.Errorf("the notes are %q", r.notes)
	}
}

func TestDatedFoldersComeInOrderAndWaitForTheirMarker(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.config.Options.Marker = "_SUCCESS" })
	for _, d := range []int{10, 9, 30} {
		r.write(fmt.Sprintf("year=2024/month=1/day=%d/a.csv", d), header+row(d))
	}
	r.want()
	r.write("year=2024/month=1/day=30/_SUCCESS", "")
	r.want([]int{30})
	r.restart()
	r.tick()
	r.write("_SUCCESS", "")
	r.want([]int{9, 10})
	r.tick()
	r.write("year=2024/month=1/day=31/a.csv", header+row(31))
	r.want()
	if status := r.status(); status.LagFiles != 1 || status.LateFiles != 0 {
		t.Errorf("the status is %+v", status)
	}
}

func TestDatesOfFolders(t *testing.T) {
	for folder, want := range map[string]string{
		"dt=2024-01-31": "2024-01-31T00 24h", "20240131/shard=3": "2024-01-31T00 24h", "dt=2024-01-31/hour=5": "2024-01-31T05 1h",
		"2024/01/31/05": "2024-01-31T05 1h", "year=2024/month=2": "2024-02-01T00 696h", "t=2024-01-31 05%3A00%3A00": "2024-01-31T05 1h",
		"2020-01-01/dt=2024013105": "2024-01-31T05 1h", "2024-02-31": "", "id=2024/size=3": "", "run-2024-01-31": "", "2024": "",
	} {
		got := ""
		if p := periodOf("/data/" + folder + "/2023-01-01.csv"); p != (period{}) {
			got = fmt.Sprintf("%s %.0fh", time.Unix(0, p.start).UTC().Format("2006-01-02T15"), time.Duration(p.end-p.start).Hours())
		}
		if got != want {
			t.Errorf("%s is %q, want %q", folder, got, want)
		}
	}
}

func TestLateFilesCountWithinTheWindowAndAreThenReportedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.place("future.csv", header+row(2), ago(-400*day))
	r.place("backlog.csv", header+row(0), time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
	r.place("dt=2024-03-10/a.csv", header+row(1), ago(10*day))
	r.want(span(0, 3))
	r.place("in-time.csv", header+row(3), ago(10*day+23*time.Hour))
	r.place("dt=2024-03-09/a.csv", header+row(4), ago(10*day))
	r.place("old.csv", header+row(5), ago(12*day))
	r.place("dt=2024-03-07/old.csv", header+row(6), ago(10*day))
	r.want([]int{4, 3})
	r.compact()
	r.restart()
	r.want()
	r.named("in/old.csv", "late")
	r.named("07/old.csv", "late")
	r.touch("old.csv")
	r.want([]int{5})
	if status := r.status(); status.LateFiles != 1 || status.Files != 6 {
		t.Errorf("the status is %+v", status)
	}
}

func TestDatedFoldersOfOneBurstDoNotMakeEachOtherLate(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.limits.burst = time.Hour })
	for n, date := range []string{"2024-03-10", "2024-01-01"} {
		r.place(date+"/a.csv", header+row(n))
		r.want([]int{n})
	}
	r.source.limits.burst = 0
	r.want()
	r.restart()
	r.place("2024-01-02/a.csv", header+row(2))
	r.want()
	r.named("02/a.csv", "late")
}

func TestABacklogIsNeverLate(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.limits.rows, r.limits.recent, r.limits.grace, r.limits.departed = 1, 4, 0, 0 })
	// The folders' dates run against the files' times.
	for n := range 200 {
		r.place(ago(time.Duration(300-n)*day).Format("2006-01-02/a.csv"), header+row(n), ago(time.Duration(n)*day))
	}
	for r.step() && len(r.got) < 200 {
		must(t, os.Remove(r.path(ago(time.Duration(300-len(r.got)+10)*day).Format("2006-01-02/a.csv"))))
		r.compact()
		r.restart()
	}
	r.want(span(0, 200))
}

func TestDeletingOldFilesLeavesTheWindowOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.limits.recent, r.limits.grace = 1, 0 })
	for n := range 5 {
		r.place(fmt.Sprint(n, ".csv"), header+row(n))
		r.want([]int{n})
		must(t, os.Remove(r.path(fmt.Sprint(n, ".csv"))))
	}
	r.want()
	r.place("late.csv", header+row(5), ago(time.Hour))
	r.place("0.csv", header+row(0))
	r.want([]int{5})
	r.noProblems()
}

func TestDeletingWhatTheStatusAllowsLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.limits.rows, r.config.Options.Marker = 1, "_SUCCESS" })
	deletable := func(unfinished, uncovered []follow.Range) (names []string) {
		var status job.Following
		r.source.Describe(&status, unfinished, uncovered)
		for _, name := range []string{"a/1.csv", "b/2.csv", "a/3.csv", "a/4.csv"} {
			if info, err := os.Stat(r.path(name)); err == nil && !info.ModTime().After(status.DeletableBefore) {
				names = append(names, name)
			}
		}
		if status.LagFiles != int64(len(unfinished)+len(r.source.waiting)) {
			t.Errorf("the status is %+v", status)
		}
		return names
	}
	want := func(got []string, count int) {
		t.Helper()
		if len(got) != count {
			t.Errorf("%q may be deleted, want the first %d", got, count)
		}
	}
	r.write("a/_SUCCESS", "")
	for n, name := range []string{"a/1.csv", "b/2.csv", "a/3.csv", "a/4.csv"} {
		r.place(name, header+row(n), ago(time.Duration(10-n)*time.Minute))
	}
	want(deletable(nil, nil), 0)
	r.want([]int{0, 2, 3})
	want(deletable(r.ranges[1:], r.ranges), 0)
	want(deletable(nil, nil), 1)
	r.write("b/_SUCCESS", "")
	r.want([]int{1})
	r.restart()
	want(deletable(nil, nil), 0)
	r.want()
	want(deletable(nil, r.ranges[2:3]), 3)
	want(deletable(nil, nil), 4)
}

func TestSparkStreamsGiveOnlyCommittedFilesAndDeltaIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("_spark_metadata/.keep", "")
	r.place("part-failed.csv", header+row(0))
	r.place("part-good.csv", header+row(0))
	r.want()
	r.place("_spark_metadata/0", "v1\n"+`{"path":"file:///elsewhere/part-good.csv","action":"add"}`+"\n")
	r.until("the commit", func() bool { return len(r.got) > 0 })
	r.want([]int{0})
	r.noProblems()

	r.write("table/_delta_log/00000000000000000000.json", `{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}`+"\n"+
		`{"metaData":{"id":"t","format":{"provider":"parquet"},`+
		`"schemaString":"{\"type\":\"struct\",\"fields\":[]}","partitionColumns":[]}}`+"\n")
	r.place("table/a.parquet", asParquet(t, 0, 3, 3))
	if _, err := r.source.Next(t.Context(), r.enc); err == nil || !strings.Contains(err.Error(), "table: the folder is a Delta table") {
		t.Errorf("the error is %v", err)
	}
}

func TestTheSampleHasWholeRowsOfTheFilesThatBelong(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := r.source.Sample(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("an empty folder gives %v", err)
	}
	r.place("other.csv", "a,b\n1,2\n")
	r.write("half.gz", gzipped(header + rows(0, 50))[:90])
	r.place("site=a/done.csv", header+rows(0, 20))
	r.write("site=b/growing.csv", header+rows(20, 40)+"u1,")
	sample, err := r.source.Sample(t.Context())
	must(t, err)
	r.append("site=b/growing.csv", "1.5,40\n")
	found, enc, err := new(dataset.Scanner).Learn(t.Context(), sample, numbered)
	must(t, err)
	if found.Rows != 40 || len(enc.Columns) != 4 {
		t.Fatalf("the sample %v has %d rows and the columns %v", sample, found.Rows, enc.Columns)
	}
	arrival, err := r.source.Next(t.Context(), enc)
	must(t, err)
	if left, _ := filepath.Glob(r.config.Folder + "/sample/*"); len(left) > 0 || arrival.Ranges[0].Rows != 41 {
		t.Errorf("the first range has %d rows, and the copies %q are left", arrival.Ranges[0].Rows, left)
	}
}

func TestACallThatIsGivenUpLosesNoFile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want()
	for n := range 200 {
		r.place(fmt.Sprint(n, ".csv"), header+row(n))
		brief, cancel := context.WithTimeout(t.Context(), time.Duration(n)*time.Microsecond)
		_ = r.source.look(brief)
		cancel()
	}
	r.until("the last row", func() bool { return len(r.got) == 200 })
}

func TestAnotherVersionIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// This is CBOR for {"v": 2, "t": 0}.
	if err := r.source.Restore([]byte("\xa2av\x02at\x00")); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a cursor of version 2 gives %v", err)
	}
	if _, err := r.reader.Read(t.Context(), follow.Range{Where: []byte("\x02 and much more")}); err == nil {
		t.Error("a range of version 2 was read")
	}
}
