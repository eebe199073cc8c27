//go:build linux && deploy

package deploy

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const (
	// rows is a prime, so no batch divides it.
	rows = 5003
	// A job begins with more epochs than it could finish, so that a test always finds it at work.
	endless = 1_000_000

	// awkward has what each syntax treats specially. It names the folder of the data and of the job, so it must arrive as it is.
	awkward = `a b ;c #d $(NODE_NAME) $$ ${HOME} $HOME %n %% %(here)s 'e' "f" ` + "`g` \\h\ti é"
)

// training is a job's files, in the folder shared.
type training struct {
	*site
	name, out string
	epochs    int64
}

func (s *site) newTraining(name string) *training {
	s.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	text.WriteString("clicked,user,site\n")
	for range rows {
		user := random.IntN(50)
		fmt.Fprintf(&text, "%t,u%d,s%d\n", random.IntN(50) < user, user, random.IntN(20))
	}
	folder := filepath.Dir(s.write(filepath.Join("shared", awkward, "clicks.csv"), text.String()))
	testkit.NoError(s.T, os.Chmod(folder, 0o777))
	t := &training{site: s, name: name, out: filepath.Join(folder, name)}
	t.setEpochs(endless)
	return t
}

func (t *training) setEpochs(epochs int64) {
	t.epochs = epochs
	t.write(filepath.Join("shared", awkward, t.name+".yaml"), fmt.Sprintf(
		"# A comment with $(NODE_NAME).\ndata:\n  train: clicks.csv\n  label: clicked\n"+
			"model: {type: linear}\ntrain: {epochs: %d}\ncluster: {ps: 2}\ncheckpoint: {every: 1s}\n", epochs))
}

// deploy returns what muster deploy prints.
func (t *training) deploy(system string, flags ...string) string {
	t.Helper()
	folder := filepath.Join("shared", awkward)
	file := filepath.Join(folder, t.name+".yaml")
	command := []string{t.binary, "deploy", system, file, "--name", t.name, "--out", filepath.Join(folder, t.name)}
	return t.run(append(command, flags...)...)
}

func (t *training) awaitStatus(what string, ready func(job.Status) bool) (s job.Status) {
	t.Helper()
	t.await("the status to show "+what, func() bool {
		s, _ = job.ReadStatus(t.out)
		if ready(s) {
			return true
		}
		if s.State == "succeeded" || s.State == "failed" {
			t.Fatalf("the job has %s, and its status never showed %s", s.State, what)
		}
		return false
	})
	return s
}

// awaitTraining waits until the coordinator that follows so many restarts is at work with all its nodes.
func (t *training) awaitTraining(restarts int) job.Status {
	t.Helper()
	return t.awaitStatus(fmt.Sprintf("training after %d restarts", restarts), func(s job.Status) bool {
		return s.State == "running" && s.Restarts == restarts && len(s.Nodes) == 5 && s.Progress.ExamplesApplied > 0
	})
}

// signal reaches a node by an id that only this test's own processes have.
func (t *training) signal(s job.Status, role string, signal syscall.Signal) {
	t.Helper()
	i := slices.IndexFunc(s.Nodes, func(n job.Node) bool { return n.Role == role })
	if i < 0 || s.Nodes[i].PID <= 1 {
		t.Fatalf("found no %s among %+v", role, s.Nodes)
	}
	testkit.NoError(t.T, syscall.Kill(s.Nodes[i].PID, signal))
}

// preempt has stop end the coordinator that follows so many restarts. First it gives the job file a few
// more epochs than have been reached, which a coordinator heeds after a stop. The workers are frozen meanwhile.
func (t *training) preempt(restarts int, stop func(job.Status)) {
	t.Helper()
	for _, n := range t.awaitTraining(restarts).Nodes {
		if n.Role == "worker" {
			testkit.NoError(t.T, syscall.Kill(n.PID, syscall.SIGSTOP))
			// The stop may end it.
			defer func() { _ = syscall.Kill(n.PID, syscall.SIGCONT) }()
		}
	}
	// The count in the status trails the servers'.
	later := time.Now().Add(time.Second)
	s := t.awaitStatus("a later time", func(s job.Status) bool { return s.Updated.After(later) })
	t.setEpochs(s.Progress.ExamplesApplied/rows + 20)
	stop(s)
	t.awaitStatus("a stop", func(s job.Status) bool { return s.State == "stopped" || s.Restarts > restarts })
}

func (t *training) wantExactCount(restarts int) {
	t.Helper()
	s := t.awaitStatus("success", func(s job.Status) bool { return s.State == "succeeded" })
	if p := s.Progress; p.ExamplesApplied != rows*t.epochs || p.ExamplesTotal != rows*t.epochs || s.Restarts != restarts {
		t.Fatalf("%d of %d examples were applied after %d restarts, want %d after %d",
			p.ExamplesApplied, p.ExamplesTotal, s.Restarts, rows*t.epochs, restarts)
	}
}

// fatalFlag makes a coordinator exit 1 once its servers have joined.
const fatalFlag = "--train=shared/absent.csv"

func (t *training) wantFatalError() {
	t.Helper()
	s := t.awaitStatus("a failure", func(s job.Status) bool { return s.State == "failed" })
	if s.Error.Reason != "bad_data" || s.Restarts != 0 {
		t.Fatalf("the job failed with %+v after %d restarts, want bad_data and none", s.Error, s.Restarts)
	}
}

func (s *site) awaitNoNodes() {
	s.Helper()
	s.await("every node to end", func() bool {
		names, _ := filepath.Glob("/proc/[0-9]*/comm")
		return !slices.ContainsFunc(names, func(path string) bool { return testkit.ReadText(path) == "muster\n" })
	})
}
