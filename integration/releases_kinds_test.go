//go:build linux

package integration

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const (
	// A stored stream has taken storedFiles files of storedFileRows rows.
	storedFiles    = 2
	storedFileRows = 300
	// A stream resumes only with the paths that it began with. This names the rig's folder alike in every test.
	workingFolder = "/proc/self/cwd/"
)

// storedKind is a job whose formats the others in a release's folder do not have. NAME.csv holds what its score command printed.
type storedKind struct {
	name       string
	run, score []string
	follows    bool
}

var (
	storedRetrieval = []string{"--task=retrieval", "--user=user", "--item=site", "--ignore=clicked,price,at", "--set=model.dim=4"}
	storedKinds     = []storedKind{
		{
			name:  "towers",
			run:   append([]string{"--train=old.csv", "--epochs=2"}, storedRetrieval...),
			score: []string{"recommend", "--top=3"},
		},
		{name: "module", run: moduleFlags("--train=old.csv", "--label=clicked", "--epochs=1", "--workers=1"), score: []string{"predict"}},
		{
			name: "stream", follows: true, score: []string{"predict"},
			run: []string{"--init-from=" + workingFolder + "before-stream", "--time=at", "--set=model.expire_after=30d"},
		},
		{
			name: "shop", follows: true, score: []string{"recommend", "--top=3"},
			run: append([]string{"--set=follow.sample_rows=100"}, storedRetrieval...),
		},
	}
)

// timedClicks gives each row a time, a minute after the one before. The files follow each other by their numbers.
func timedClicks(file, rows int) string {
	header, body, _ := strings.Cut(clicks(uint64(10+file), rows), "\n")
	lines := []string{header + ",at"}
	for i, line := range strings.Fields(body) {
		lines = append(lines, fmt.Sprint(line, ",", 1_700_000_000+60*(file*storedFileRows+i)))
	}
	return strings.Join(lines, "\n") + "\n"
}

func (k storedKind) start(r *rig) *process {
	r.out = r.path(k.name)
	args := append([]string{"run", "--out=" + k.name, "--set=cluster.partitions=2", "--set=checkpoint.keep=1"}, k.run...)
	if k.follows {
		args = append(args, "--follow", "--train="+workingFolder+"logs", "--set=publish.every=100ms")
	}
	return r.start("muster", args...)
}

func (k storedKind) scores(r *rig) string {
	return r.muster(append([]string{k.score[0], k.name, "later.csv"}, k.score[1:]...)...)
}

// feed adds a file to a followed folder, and waits for a version that has it.
func (k storedKind) feed(r *rig, file int) {
	draft := r.write("draft", timedClicks(file, storedFileRows))
	testkit.NoError(r.t, os.Rename(draft, r.path("logs", fmt.Sprintf("%d.csv", file))))
	r.awaitStatus(fmt.Sprint("a version with file ", file), func(s job.Status) bool {
		f := s.Following
		return s.State == "running" && f != nil && f.LagFiles == 0 && f.Published != nil &&
			f.Published.Examples >= int64(file*storedFileRows)
	})
}

func (r *rig) stopFollowing(run *process) {
	r.muster("stop", r.out)
	run.wantExit(128 + int(syscall.SIGTERM))
}

// runKinds leaves a job of each kind, and returns the folders and files to store.
func (r *rig) runKinds() (jobs, files []string) {
	r.usePython()
	r.write("old.csv", timedClicks(0, storedFileRows))
	r.write("later.csv", timedClicks(9, 20))
	r.muster("run", "--train=old.csv", "--label=clicked", "--epochs=1", "--out=before-stream",
		"--model=deepfm", "--set=model.dim=4", "--set=model.hidden=[8]")
	files = []string{"later.csv"}
	for _, k := range storedKinds {
		testkit.NoError(r.t, os.RemoveAll(r.path("logs")))
		testkit.NoError(r.t, os.Mkdir(r.path("logs"), 0o777))
		run := k.start(r)
		if !k.follows {
			run.wantExit(0)
			// Only the model is opened again.
			testkit.NoError(r.t, os.RemoveAll(r.path(k.name, "checkpoints")))
		} else {
			for file := range storedFiles {
				k.feed(r, file+1)
			}
			r.stopFollowing(run)
		}
		r.write(k.name+".csv", k.scores(r))
		jobs, files = append(jobs, k.name), append(files, k.name+".csv")
	}
	return jobs, append(files, "logs/1.csv", "logs/2.csv")
}

// eachKind runs a test on a copy of each job of those kinds that a release has.
func eachKind(t *testing.T, wanted func(storedKind) bool, test func(*rig, storedKind)) {
	t.Parallel()
	for _, k := range storedKinds {
		stored, _ := filepath.Glob(filepath.Join(releasesFolder, "*", k.name+".csv"))
		if len(stored) == 0 {
			t.Errorf("no release has the job %s", k.name)
		}
		for _, path := range stored {
			if !wanted(k) {
				continue
			}
			t.Run(filepath.Base(filepath.Dir(path))+"/"+k.name, func(t *testing.T) {
				r := parallelRig(t)
				testkit.NoError(t, os.CopyFS(r.dir, os.DirFS(filepath.Dir(path))))
				test(r, k)
			})
		}
	}
}

func TestReleasedModelsOfEachKindScoreAsTheyDid(t *testing.T) {
	eachKind(t, func(storedKind) bool { return true }, func(r *rig, k storedKind) {
		if k.name == "module" {
			r.usePython()
		}
		cellsOf := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }
		got, want := cellsOf(k.scores(r)), cellsOf(testkit.ReadText(r.path(k.name+".csv")))
		if len(got) != len(want) {
			r.t.Fatalf("the scores are %q, want %q", got, want)
		}
		for i := range want {
			is, notNumber := strconv.ParseFloat(got[i], 64)
			was, _ := strconv.ParseFloat(want[i], 64)
			// Processors sum in different orders.
			if got[i] != want[i] && (notNumber != nil || !(math.Abs(is-was) <= 1e-4)) {
				r.t.Fatalf("cell %d is %s, want %s", i, got[i], want[i])
			}
		}
	})
}

func TestReleasedStreamsGoOnBehindTheirFiles(t *testing.T) {
	eachKind(t, func(k storedKind) bool { return k.follows }, func(r *rig, k storedKind) {
		before := r.statusOf(k.name).Following.Published.Version
		run := k.start(r)
		k.feed(r, storedFiles+1)
		r.stopFollowing(run)
		s := r.wantState("stopped")
		if want := int64(
			(storedFiles + 1) * storedFileRows,
		); s.Progress.ExamplesApplied != want ||
			s.Following.Published.Version <= before {
			r.t.Errorf("it has %+v and %+v, want %d examples and a version after %d", s.Progress, s.Following.Published, want, before)
		}
	})
}
