//go:build linux

package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"go.uber.org/goleak"

	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(withS3{m}) }

// withS3 ends the server, and so the idle connections to it, before leaks are looked for.
type withS3 struct{ *testing.M }

func (m withS3) Run() int {
	defer s3test.Stop()
	return m.M.Run()
}

// tester is what both a test and a run of rapid offer.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
	Cleanup(func())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Each row's label is its number, so the rows that were read say which they are.
const header = "user,price,n\n"

var numbered = dataset.Options{Label: "n", Task: "regression"}

func row(n int) string { return fmt.Sprintf("u%d,%d.5,%d\n", n%7, n%11, n) }

func rows(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		text.WriteString(row(n))
	}
	return text.String()
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func learn(t *testing.T, options dataset.Options, text string) *feature.Encoding {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sample")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	_, enc, err := dataset.Scan(t.Context(), []string{path}, options)
	must(t, err)
	return enc
}

// rig is a folder, and a job that follows it as the trainer does.
type rig struct {
	t      tester
	dir    string
	config Config
	limits limits
	enc    *feature.Encoding

	source *Source
	reader follow.Reader
	// snapshot and changes are what is stored.
	snapshot []byte
	changes  [][]byte
	ranges   []follow.Range
	// got has the numbers of the rows that were read, in order.
	got   []int
	bad   int64
	notes []string
}

func newRig(t *testing.T, change ...func(*rig)) *rig {
	t.Helper()
	return rigIn(t, t.TempDir(), learn(t, numbered, header+rows(0, 200)), change...)
}

func rigIn(t tester, top string, enc *feature.Encoding, change ...func(*rig)) *rig {
	r := &rig{t: t, dir: filepath.Join(top, "in"), limits: usualLimits, enc: enc}
	must(t, os.MkdirAll(r.dir, 0o755))
	r.config = Config{Paths: []string{r.dir}, Data: numbered, Folder: filepath.Join(top, "out")}
	r.config.Note = func(line string) { r.notes = append(r.notes, line) }
	r.config.Options.Settings().Reset()
	r.config.Options.Quiet, r.limits.poll, r.limits.rest = 0, time.Millisecond, 0
	r.limits.burst = 0
	for _, f := range change {
		f(r)
	}
	r.restart()
	t.Cleanup(r.stop)
	return r
}

func (r *rig) stop() {
	if r.source != nil {
		_, _ = r.source.Close(), r.reader.Close()
		r.source = nil
	}
}

// restart makes a new coordinator and a new worker.
func (r *rig) restart() {
	r.t.Helper()
	r.stop()
	var err error
	r.source, err = open(r.config, r.limits)
	must(r.t, err)
	r.reader, err = NewReader(r.config, r.enc)
	must(r.t, err)
	if r.snapshot != nil {
		must(r.t, r.source.Restore(r.snapshot))
	}
	for _, change := range r.changes {
		must(r.t, r.source.Apply(change))
	}
}

func (r *rig) compact() {
	var err error
	r.snapshot, err = r.source.Snapshot()
	must(r.t, err)
	r.changes = nil
}

// step stores and reads one arrival, and reports whether there was one.
func (r *rig) step() bool {
	r.t.Helper()
	r.source.due = time.Time{}
	arrival, err := r.source.poll(r.t.Context(), r.enc)
	must(r.t, err)
	if arrival.Change == nil {
		return false
	}
	r.changes, r.ranges = append(r.changes, arrival.Change), append(r.ranges, arrival.Ranges...)
	must(r.t, r.source.Apply(arrival.Change))
	for _, at := range arrival.Ranges {
		read, err := r.reader.Read(r.t.Context(), at)
		must(r.t, err)
		if int64(read.Good.Len())+read.Bad > at.Rows {
			r.t.Fatalf("a range of %d rows has %d good and %d bad ones", at.Rows, read.Good.Len(), read.Bad)
		}
		r.got, r.bad = append(r.got, numbersOf(read)...), r.bad+read.Bad
	}
	return true
}

func numbersOf(read follow.Rows) (numbers []int) {
	for _, label := range read.Good.Labels {
		numbers = append(numbers, int(label))
	}
	return numbers
}

// settle takes all that can be taken now. The system's notice of a change is there as soon as the change is made.
func (r *rig) settle() {
	r.t.Helper()
	// A round that only finds a rotated file has no arrival.
	for idle := 0; idle < 2; idle++ {
		if r.step() {
			idle = -1
		}
	}
}

func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		r.settle()
		if done() {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%s has not happened; the status is %+v, and the rows are %v", what, r.status(), r.got)
		}
	}
}

// want fails unless exactly these rows have come since it was last called, in this order.
func (r *rig) want(numbers ...[]int) {
	r.t.Helper()
	r.settle()
	if all := slices.Concat(numbers...); !slices.Equal(r.got, all) || r.bad != 0 {
		r.t.Fatalf("got the rows %.200s and %d bad ones, want %.200s; the notes are %q", fmt.Sprint(r.got), r.bad, fmt.Sprint(all), r.notes)
	}
	r.got = nil
}

func (r *rig) status() (status job.Following) {
	r.source.Describe(&status, nil, nil)
	return status
}

// named fails unless the status and exactly one line of the log name a file with some words.
func (r *rig) named(name, words string) {
	r.t.Helper()
	other := func(line string) bool { return !strings.Contains(line, name+":") || !strings.Contains(line, words) }
	for _, lines := range [][]string{r.notes, r.status().Problems} {
		if found := slices.DeleteFunc(slices.Clone(lines), other); len(found) != 1 {
			r.t.Fatalf("want one line on %s with %q among %q", name, words, lines)
		}
	}
}

func (r *rig) noProblems() {
	r.t.Helper()
	if status := r.status(); len(status.Problems) > 0 || status.LagFiles != 0 {
		r.t.Fatalf("the status is %+v", status)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

// write writes in place.
func (r *rig) write(name, text string) {
	r.t.Helper()
	must(r.t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	must(r.t, os.WriteFile(r.path(name), []byte(text), 0o644))
}

// place renames a file into place, with a time unless that is zero.
func (r *rig) place(name, text string, at ...time.Time) {
	r.t.Helper()
	r.write("../draft", text)
	if at != nil {
		must(r.t, os.Chtimes(r.path("../draft"), at[0], at[0]))
	}
	r.rename("../draft", name)
}

func (r *rig) append(name, text string) {
	r.t.Helper()
	f, err := os.OpenFile(r.path(name), os.O_WRONLY|os.O_APPEND, 0)
	must(r.t, err)
	_, err = f.WriteString(text)
	must(r.t, err)
	must(r.t, f.Close())
}

func (r *rig) rename(from, to string) {
	r.t.Helper()
	must(r.t, os.MkdirAll(filepath.Dir(r.path(to)), 0o755))
	must(r.t, os.Rename(r.path(from), r.path(to)))
}

func (r *rig) touch(name string) {
	r.t.Helper()
	must(r.t, os.Chtimes(r.path(name), time.Now(), time.Now()))
}

// tick waits until the file system's clock has passed this moment, so that the next change has a time of its own.
func (r *rig) tick() {
	for began := time.Now(); ; {
		r.write("../clock", "x")
		info, err := os.Stat(r.path("../clock"))
		must(r.t, err)
		if info.ModTime().After(began) {
			return
		}
	}
}
