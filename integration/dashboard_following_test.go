//go:build linux

package integration

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestDashboardShowsHowAStreamIsFollowed(t *testing.T) {
	b := newBrowser(t)
	now := time.Now()
	s := &job.Status{State: "running", Nodes: []job.Node{}, Updated: now, Progress: job.Progress{ExamplesApplied: 12000}}
	s.Following = &job.Following{
		LagSeconds: 125, LagFiles: 3, Files: 40, LateFiles: 1, Problems: []string{"<b>old</b>.csv came too late"},
		DeletableBefore: now, Metrics: map[string]float64{"auc": 0.75}, MetricRows: 5000,
		Published: &job.Published{Version: 7, At: now.Add(-4 * time.Second)}, PublishError: "the disk is full",
	}
	var status atomic.Pointer[job.Status]
	status.Store(s)
	b.open(serveMadeUp(t, &status, newRecorder(t)))
	b.awaitText("#progress", "2m 5s behind")
	testkit.WantText(t, "the summary", b.text("#summary"), "3 files to go", "Version", "4.0s", "The last 5,000 rows", "0.7500")
	testkit.WantText(t, "the notices", b.text("#notices"), "<b>old</b>.csv came too late", "The disk is full")
	b.wantFit("following")
}
