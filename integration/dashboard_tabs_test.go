//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/observe/dashboard"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestDashboardTellsEveryTabThatTheSupervisorGaveUp(t *testing.T) {
	r := newRig(t)
	b := newBrowser(t)
	run := r.train(endless, "--workers=1", "--max-restarts=0")
	url, _ := splitToken(t, run.dashboardURL())
	b.open(url)
	b.awaitText("body", "muster dashboard DIR")

	// A browser opens at most six connections to a host.
	var tabs []*browser
	for range 8 {
		tab := b.newTab(run.dashboardURL())
		tab.awaitText("#state", "running")
		tabs = append(tabs, tab)
	}
	r.kill(pidsOf(r.awaitTraining(0), roleCoordinator)...)
	testkit.WantText(t, "the closing lines", run.wantExit(1).stdout(), "muster dashboard "+r.out)
	for _, tab := range tabs {
		tab.awaitTitle("Failed")
	}
	tabs[len(tabs)-1].awaitText("#notices", "too_many_restarts")
}

func TestDashboardShowsAnEndBetweenCoordinators(t *testing.T) {
	b := newBrowser(t)
	// begin starts a job from an executable that can be replaced, and opens its page.
	begin := func() (*rig, *process, []int) {
		r := newRig(t)
		testkit.NoError(t, os.Link(filepath.Join(binaries, "muster"), r.path("muster")))
		run := r.launch("muster", r.tool(r.path("muster"), append([]string{"run"}, r.trainingFlags(endless, "--workers=1")...)...))
		b.open(run.dashboardURL())
		b.awaitText("#state", "running")
		coordinator := pidsOf(r.awaitNodes(1, 1), roleCoordinator)
		testkit.NoError(t, os.Remove(r.path("muster")))
		return r, run, coordinator
	}

	r, run, coordinator := begin()
	r.kill(coordinator...)
	run.wantExit(1)
	b.awaitText("#notices", "spawn_failed")

	// The next coordinator never gets as far as serving the page.
	r, run, coordinator = begin()
	testkit.NoError(t, os.Chmod(r.write("muster", "#!/bin/sh\nexec sleep 600\n"), 0o755))
	r.signal(syscall.SIGKILL, coordinator...)
	r.awaitStatus("the restart", func(s job.Status) bool { return s.State == "restarting" })
	run.terminate()
	run.wantExit(143)
	b.awaitText("#state", "stopped")
}

func TestARollbackKeepsOnlyTheValidationThatStillCounts(t *testing.T) {
	r := parallelRig(t)
	r.writeData()
	validation := func() (steps []int64) {
		h, err := dashboard.Load(t.Context(), storage.Open(r.out))
		testkit.NoError(t, err)
		for _, s := range h.Series {
			for _, p := range s.Points {
				if s.Run == "validation" && s.Tag == "loss" {
					steps = append(steps, p.Step/trainingRows)
				}
			}
		}
		return steps
	}
	flags := []string{noTimer, "--validation=test.csv", "--model=linear"}
	r.train(2, flags...).wantExit(0)

	// What this run draws is lost with its server, and its successor goes on from the first one's checkpoint.
	nodes := []*process{r.start("ps", "--join", r.addr), r.start("worker", "--join", r.addr)}
	second := r.start("coordinator", r.trainingFlags(endless, append(flags, "--listen", r.addr, "--ps=1")...)...)
	r.awaitStatus("six epochs", func(s job.Status) bool { return s.Progress.ExamplesApplied > 6*trainingRows })
	nodes[0].end()
	second.wantExit(exitRestart)
	nodes[1].end()
	if void := validation(); !slices.Contains(void, 6) {
		t.Fatalf("the curve that is to be rolled back has the epochs %v", void)
	}
	r.train(3, flags...).wantExit(0)
	if got := validation(); !slices.Equal(got, []int64{1, 2, 3}) {
		t.Errorf("the curve has the epochs %v, want 1 to 3", got)
	}
}
