//go:build linux

package integration

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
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
