//go:build linux

package integration

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestPredictionsAndAReportGoToS3AndNeverOverTheirInput(t *testing.T) {
	r := newS3Rig(t)
	model, test := r.path("model"), r.root+"/test.csv"
	r.start("muster", "run", "--train=data", "--label=clicked", "--model=linear", "--epochs=1", "--workers=1", "--out", model).wantExit(0)
	want := r.start("muster", "predict", model, test).wantExit(0).stdout()

	const query = "?region=us-east-1"
	r.put("scores.csv", "old")
	for _, name := range []string{"scores.csv", "scores.parquet" + query} {
		r.start("muster", "predict", model, test, "--output", r.root+"/"+name).wantExit(0)
	}
	if r.get("scores.csv") != want || !strings.HasPrefix(r.get("scores.parquet"), "PAR1") {
		t.Error("the objects do not have the formats that their names ask for")
	}
	r.start("muster", "eval", model, test, "--report", r.root+"/page.html"+query).wantExit(0)
	testkit.WantText(t, "the page", r.get("page.html"), "ROC", "</html>")

	for input, output := range map[string]string{test: test + query, r.root + "/data": r.root + "/data/part-1.csv"} {
		refused := r.start("muster", "predict", model, input, "--output", output).wantExit(2)
		testkit.WantText(t, "the error", refused.stderr(), "is also an input")
	}
	r.start("muster", "predict", model, r.write("bad.csv", "other\n1\n"), "--output", r.root+"/scores.csv").wantExit(1)
	if r.get("scores.csv") != want {
		t.Error("a run that failed has changed the object")
	}
}
