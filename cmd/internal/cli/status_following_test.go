package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestTheStatusOfAFollowingJob(t *testing.T) {
	s := job.Status{State: "running", Progress: job.Progress{ExamplesApplied: 12000, ExamplesTotal: 15000}, Following: &job.Following{
		LagSeconds: 2.44, LagFiles: 3, Files: 40, LateFiles: 1, Problems: []string{"old\x1b[2J.csv came too late"},
		DeletableBefore: time.Date(2026, 3, 4, 5, 6, 7, 9e8, time.Local), Metrics: map[string]float64{"auc": 0.75}, MetricRows: 5000,
		Published:    &job.Published{Version: 7, At: time.Now().Add(-time.Hour), Examples: 11000},
		PublishError: "the disk is full",
	}}
	shown := func() string {
		var text strings.Builder
		showStatus(console.New(&text), s)
		return text.String()
	}
	testkit.WantText(t, "the status", shown(), "12,000 examples; 40 files taken", "2.4s, with 3 files to go",
		"AUC 0.7500, on the last 5,000 rows", "7, cut 1h0m", "after 11,000 examples", "before 2026-03-04 05:06:07",
		"1 file came too late", ".csv came too late", "not published: the disk is full")
	if strings.ContainsAny(shown(), "%\x1b") {
		t.Errorf("it shows a share of a stream, or a file's control characters:\n%q", shown())
	}
	s.State = "stopped"
	if strings.Contains(shown(), "to go") {
		t.Errorf("a stopped job shows a lag that nothing measures:\n%s", shown())
	}
}
