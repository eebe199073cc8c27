//go:build linux

package integration

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func wantNoForecast(t *testing.T, what, text string) {
	t.Helper()
	if strings.Contains(text, "%") || strings.Contains(text, "Time left") {
		t.Errorf("%s forecasts an end that is not known:\n%s", what, text)
	}
}

func TestDashboardShowsEarlyStoppingAndThenTheSavedModel(t *testing.T) {
	r := newRig(t)
	b := newBrowser(t)
	r.writeData()
	r.out = r.path("the job")
	flags := []string{"run", "--train=data", "--label=clicked", "--workers=1", "--out", r.out, "--set=train.max_epochs=1000000"}
	run := r.start("muster", append(flags, "--set=train.patience=900000")...)
	b.open(run.dashboardURL())
	r.awaitStatus("epochs that bring no gain", func(s job.Status) bool {
		return s.Training != nil && s.Training.Epoch > s.Training.BestEpoch+3
	})
	b.awaitText("#results", "Held-out data")
	testkit.WantText(t, "the summary", b.text("#summary"), "Epoch ", "Best epoch so far", "Patience left", "of 900,000 epochs")
	wantNoForecast(t, "the page", b.text("title, #summary"))
	b.wantFit("early-stopping")
	run.terminate()
	run.wantExit(143)
	stopped := r.status().Training
	if left := stopped.PatienceLeft; left >= 900000 || left < 900000-stopped.Epoch {
		t.Errorf("the status has %+v", stopped)
	}
	told := r.start("muster", "status", r.out).wantExit(0).stdout()
	testkit.WantText(t, "muster status", told,
		fmt.Sprintf("epoch %d; the best so far is %d; patience left: %d of 900000", stopped.Epoch, stopped.BestEpoch, stopped.PatienceLeft))
	wantNoForecast(t, "muster status", told)

	run = r.start("muster", append(flags, "--set=train.patience=2")...).wantExit(0)
	if got, want := run.lastLine(), "to see how it went: muster dashboard '"+r.out+"'"; got != want {
		t.Errorf("the last line is %q, want %q", got, want)
	}
	figures := regexp.MustCompile(`(?m)^held-out (AUC (\S+), log loss (\S+), .*, after epoch (\d+) \(random rows\))$`)
	saved := figures.FindStringSubmatch(run.stdout())
	if s := r.status(); saved == nil || s.Training.BestEpoch >= s.Training.Epoch || s.Metrics != nil {
		t.Fatalf("the job must end after its best epoch, with no test metrics: %+v\n%s", s.Training, run.stdout())
	}
	testkit.WantText(t, "muster status", r.start("muster", "status", r.out).wantExit(0).stdout(), "held-out      "+saved[1])
	b.open(r.start("muster", "dashboard", r.out).dashboardURL())
	b.awaitText("#results", "Held-out data · the saved model, from epoch "+saved[4]+" · random rows")
	testkit.WantText(t, "the results", b.text("#results"), "AUC"+saved[2], "Log loss"+saved[3])
	testkit.WantText(t, "the legends", b.text("#charts .legend"), "held-out"+saved[3]+"at epoch "+saved[4])
	b.wantFit("stopped-early")
}

func TestDashboardNamesARealSweepsBestTrialAndItsData(t *testing.T) {
	r := newRig(t)
	b := newBrowser(t)
	r.writeData()
	r.write("validation.csv", clicks(7, 1000))
	sweep := r.start("muster", "sweep", "--train=data", "--validation=validation.csv", "--test=test.csv", "--label=clicked", "--workers=1",
		"--out", r.out, "--model=linear", "--set=train.max_epochs=4", "--try=train.learning_rate=0.0001,0.1,300").wantExit(0)
	testkit.WantText(t, "the output", sweep.stdout(), "best: train.learning_rate=0.1\n", "to see how it went: muster dashboard "+r.out)
	told := r.start("muster", "status", r.out).wantExit(0).stdout()
	testkit.WantText(t, "muster status", told, "3 of 3 trials ended", "best trial    2, train.learning_rate=0.1", "validation    AUC")
	b.open(r.start("muster", "dashboard", r.out).dashboardURL())
	b.awaitText("#best-trial", "#2train.learning_rate=0.1")
	testkit.WantText(t, "the results", b.text("#results"), "Validation data · the saved model", "Test data")
	testkit.WantText(t, "the first of the curves' buttons", b.text("#runs button:first-child"), "best", "train.learning_rate=0.1")
	b.wantFit("real-sweep")
}

// heightOfBoldCurve returns the share of the loss chart's height that the best trial, or the chosen one, takes.
func heightOfBoldCurve(b *browser) float64 {
	b.t.Helper()
	return inBrowser(b, chromedp.Evaluate[float64](
		`document.querySelector('#charts .bold polyline').getBBox().height / document.querySelector('#charts .chart').clientHeight`))
}

func TestDashboardKeepsTheBestOfManyTrialsInView(t *testing.T) {
	b := newBrowser(t)
	const trials, best, epochs = 24, 20, 8
	runaways := map[int]float64{2: 3e30, 5: 400, 9: 4}
	recorder := newRecorder(t)
	s := &job.Status{State: "running", Nodes: []job.Node{}, Updated: time.Now()}
	s.Progress = job.Progress{ExamplesTotal: 900000, ExamplesApplied: 192000}
	for i := range trials {
		run, loss := fmt.Sprint("model.dim=", i), 0.0
		for epoch := 1; epoch <= epochs; epoch++ {
			loss = 0.42 + 0.1/float64(epoch) + 0.002*float64((i+trials-best)%trials) + runaways[i]*float64(epoch-1)/epochs
			recorder.Record(run+"/validation/loss", int64(1000*epoch), loss)
		}
		metrics := map[string]float64{"log_loss": loss}
		s.Trials = append(s.Trials, job.Trial{
			Params: map[string]json.RawMessage{"model.dim": json.RawMessage(fmt.Sprint(i))},
			State:  "succeeded", Metrics: metrics, Best: i == best, Run: run,
			Training: &job.Training{
				Epoch: epochs, EpochExamples: 1000, EarlyStopping: true, BestEpoch: epochs, PatienceLeft: 3,
				Metrics: metrics, Data: "held-out",
			},
		})
	}
	s.Trials[trials-1].State, s.Trials[trials-1].Metrics = "running", nil
	var status atomic.Pointer[job.Status]
	status.Store(s)
	b.open(serveMadeUp(t, &status, recorder))
	b.awaitText("#charts .legend", "3 runs above the chart")
	testkit.WantText(t, "the summary", b.text("#summary"), "23 of 24 trials", "Best trial so far", "#21model.dim=20")
	wantNoForecast(t, "the page", b.text("title, #summary"))
	testkit.WantText(t, "the first trial", b.text("#trial-table tbody tr:first-child"), "model.dim=20", "best")
	testkit.WantText(t, "the running trial", b.text("#trial-table tbody tr:nth-child(2)"), "best 8", "patience left 3")
	b.wantFit("sweep")
	if share := heightOfBoldCurve(b); share < 0.25 {
		t.Errorf("among all, the best curve takes %.3f of the chart's height", share)
	}
	for _, run := range []string{"model.dim=3", "model.dim=2"} {
		inBrowser(b, chromedp.Click(fmt.Sprintf("#runs button[data-group=%q]", run)))
		b.awaitText("#runs [aria-pressed=true]", run)
		if share := heightOfBoldCurve(b); share < 0.6 || share > 1 {
			t.Errorf("singled out, %s takes %.3f of the chart's height", run, share)
		}
	}
}
