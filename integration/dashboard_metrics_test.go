//go:build linux

package integration

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestDashboardShowsMetricsWithinGroupsAndWhyOneIsAbsent(t *testing.T) {
	r := newRig(t)
	b := newBrowser(t)
	r.write("train.csv", clicks(1, 3000))
	r.write("negative.csv", strings.ReplaceAll(clicks(2, 200), "\n1,", "\n0,"))
	r.start("muster", "run", "--train=train.csv", "--test=negative.csv", "--label=clicked", "--group=user", "--workers=1",
		"--out", r.out, "--model=linear", "--set=train.max_epochs=3").wantExit(0)
	b.open(r.start("muster", "dashboard", r.out).dashboardURL())
	b.awaitText("#results", "No AUC, calibration or normalized entropy, because there is only one class")
	for _, part := range []string{"#results", "#charts"} {
		testkit.WantText(t, part, b.text(part), "Calibration", "Normalized entropy", "Group AUC", "NDCG@20", "Recall@20")
	}
	b.wantFit("groups")
}

func TestDashboardRanksRetrievalTrialsByTheirNDCG(t *testing.T) {
	b := newBrowser(t)
	s := &job.Status{State: "running", Nodes: []job.Node{}, Updated: time.Now()}
	for _, ndcg := range []float64{0.1, 0.3, 0.2} {
		s.Trials = append(s.Trials, job.Trial{State: "succeeded", Metrics: map[string]float64{"ndcg_at_20": ndcg}})
	}
	var status atomic.Pointer[job.Status]
	status.Store(s)
	b.open(serveMadeUp(t, &status, newRecorder(t)))
	b.awaitText("#trial-table", "NDCG@20")
	if got := b.text("#trial-table tbody tr > :first-child"); got != "2\n3\n1" {
		t.Errorf("the trials are in the order %q", got)
	}
}
