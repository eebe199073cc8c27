package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

func TestRunAndUseTheModel(t *testing.T) {
	d := newDesk(t)
	d.save("more/a.csv", rows(300, 2))
	d.save("more/b.csv", rows(200, 3))
	d.save("jobs/job.yaml", "data: {train: none.csv, test: ../more, label: y}\ntrain: {epochs: 9}\nmodel: {type: fm}\n")
	d.env = []string{"MUSTER_WORKERS=1"}
	const flags = "--train rows.csv --train more/a*.csv --epochs 2 --set train.epochs=7 --set model.type=linear --ignore note"
	run := d.run(0, "muster run jobs/job.yaml "+flags).
		says("folder is muster-out", "categorical: shop\n", "numeric: price", "model: linear", "epoch 2: ", "test AUC 0.9", "log loss")
	status := d.status("muster-out")
	if _, err := os.Stat(d.path("muster-out/logs/worker-1.log")); err == nil || status.Progress.ExamplesApplied != 2*2300 {
		t.Errorf("the flags gave a second worker, or the progress %+v", status.Progress)
	}
	if run.stderr() != "" || strings.ContainsAny(run.stdout(), "\x1b\r") {
		t.Errorf("with no terminal it printed %q and %q", run.stdout(), run.stderr())
	}
	d.run(0, "muster status muster-out").says("succeeded", "4,600 of 4,600 examples", "AUC 0.9")
	if got := d.run(0, "muster status muster-out --json").stdout(); got != testkit.ReadText(d.path("muster-out/status.json")) {
		t.Errorf("--json printed %s", got)
	}
	d.run(0, "muster stop muster-out").says("has succeeded")

	var evaluation train.Evaluation
	d.check(json.Unmarshal([]byte(d.run(0, "muster eval muster-out more --json").stdout()), &evaluation))
	if evaluation.Rows != 500 || math.Abs(evaluation.Metrics["auc"]-status.Metrics["auc"]) > 1e-6 {
		t.Errorf("eval gave %+v, and the job %v", evaluation, status.Metrics)
	}
	d.save("new.csv", "shop:price:y\ns3:2:true\nx\x1b[31m:-2:false\n")
	d.run(0, "muster eval muster-out new.csv --by shop --set data.delimiter=:").says("2 rows: AUC 1.0", `\x1b[31m`)
	if got := d.run(0, "muster predict muster-out/model new.csv --keep price --set data.delimiter=:").stdout(); !regexp.MustCompile(
		`^price,probability\n2,0\.[89]\d*\n'?-2,0\.[0-2]\d*\n$`).MatchString(got) {
		t.Errorf("predict printed %q", got)
	}
}

func TestErrorsTakeOneLine(t *testing.T) {
	d := newDesk(t)
	d.save("bad.yaml", "out: named\ntrain:\n  epocs: 1\n")
	const run = "muster run --train rows.csv --label y "
	for _, c := range []struct {
		code                       int
		line, text, folder, reason string
	}{
		{2, "muster run --nonsense --out a", "unknown flag: --nonsense", "a", "bad_config"},
		{2, run + "--workers x --out=b", "--workers", "b", "bad_config"},
		{2, run + "--epochs x --out c", "--epochs: train.epochs: must be a whole number", "c", "bad_config"},
		{2, "muster run bad.yaml", `bad.yaml: line 3: unknown key "train.epocs": the nearest known key is train.epochs`,
			"named", "bad_config"},
		{2, "coordinator gone.yaml --out d", "gone.yaml cannot be read", "d", "bad_config"},
		{1, "muster run --train gone\x1b.csv --label y --out e", ".csv: no such file", "e", "bad_data"},
		{2, "muster run --train rows.csv --label why --out f", `no column "why"`, "f", "bad_config"},
		{1, "muster sweep --train gone.csv --label y --try model.dim=1,2 --out g", "gone.csv", "g", "bad_data"},
		{1, "muster sweep --train rows.csv --label y --try model.dim=-1,-2 --out h", "every trial failed", "h", "all_trials_failed"},
		{code: 2, line: "muster run", text: "--train"},
		{code: 2, line: run + "--model tree", text: "--model: model.type: must be one of"},
		{code: 2, line: run + "--set epochs", text: "KEY=VALUE"},
		{code: 2, line: run + "a.csv b.csv", text: "put a glob in quotes"},
		{code: 2, line: "muster sweep --train rows.csv --label y", text: "say what to try"},
		{code: 2, line: "muster sweep --train rows.csv --try model.dim=1 --try model.dim=2", text: "given twice"},
		{code: 2, line: "muster rnu", text: "Did you mean this? run"},
		{code: 2, line: "muster predict dir", text: "FILE is missing"},
		{code: 1, line: "muster predict nowhere rows.csv", text: "nowhere"},
		{code: 1, line: "muster status nowhere", text: "holds no job"},
		{code: 1, line: "muster stop nowhere", text: "holds no job"},
		{code: 2, line: "worker", text: "--join"},
		{code: 2, line: "ps --join nowhere", text: "HOST:PORT"},
	} {
		got := d.run(c.code, c.line).stderr()
		if strings.Count(got, "\n") != 1 || strings.Contains(got, "\x1b") || !strings.Contains(got, c.text) {
			t.Errorf("%s: printed %q, want one line with %q", c.line, got, c.text)
		}
		if c.folder != "" {
			shown := d.run(0, "muster status "+c.folder).says("failed", c.reason, c.text).stdout()
			if strings.Contains(shown, "goroutine") {
				t.Errorf("%s: the status shows a stack for a user's mistake:\n%s", c.line, shown)
			}
		}
	}
	if left, _ := filepath.Glob(d.path("muster-*")); left != nil {
		t.Errorf("commands that could not start left %q", left)
	}
}

const endless = "out: o\ndata: {train: rows.csv, label: y}\nmodel: {type: linear}\ntrain:\n  epochs: 1000000\n  learning_rate: 0.05\n"

func complains(text string) func(job.Status) bool {
	return func(s job.Status) bool { return training(s) && strings.Contains(s.ConfigError, text) }
}

func TestEditsUnderSupervisor(t *testing.T) {
	d := newDesk(t)
	d.save("job.yaml", endless+"checkpoint: {every: 1h}\n")
	run := d.start("muster run job.yaml")
	d.await("o", "training", training)
	d.save("job.yaml", endless+"checkpoint: {every: 100ms}\n")
	first := d.await("o", "a checkpoint", func(s job.Status) bool { return s.Checkpoint != "" })

	d.save("job.yaml", "data: [")
	d.await("o", "config_error", complains("not valid YAML"))
	d.run(0, "muster status o").says("config_error", "not valid YAML", "coordinator", "pid ")
	// A deployment carries the file itself, so the good copy cannot stand in for it.
	testkit.WantText(t, "deploy's error", d.run(2, "muster deploy systemd job.yaml --out o").stderr(), "not valid YAML")
	if n := strings.Count(run.stderr(), "last good configuration"); n != 1 {
		t.Errorf("it warned %d times", n)
	}
	d.kill(first, "coordinator")
	// Only the edit, and not the supervisor's own settings, gives a checkpoint so soon.
	d.await("o", "a checkpoint after the restart", func(s job.Status) bool {
		return s.Restarts == 1 && strings.Contains(s.Checkpoint, "00000002-") && complains("not valid YAML")(s)
	})
	d.save("job.yaml", endless)
	d.await("o", "the mended file", func(s job.Status) bool { return s.ConfigError == "" })

	// A rate that the model cannot bear shows that edits reach the servers.
	d.save("job.yaml", strings.Replace(endless, "0.05", "1e35", 1))
	run.wait(1)
	if d.status("o").Error.Reason != "diverged" {
		t.Errorf("the job ended with %+v", d.status("o").Error)
	}
}

func TestSeparateProcessesSurviveALostJobFile(t *testing.T) {
	d := newDesk(t)
	d.save("job.yaml", endless)
	addr := d.lastingAddress()
	leader := d.start("coordinator job.yaml --ps 1 --listen " + addr)
	d.await("o", "the wait for a server", func(s job.Status) bool { return s.Waiting != "" })
	d.run(0, "muster status o").says("waiting")
	d.start("ps --join " + addr)
	d.env = []string{"MUSTER_JOIN=" + addr}
	d.start("worker --node-label zone=a")
	d.await("o", "training", training)
	d.run(0, "muster status o").says("zone=a")

	d.check(os.Remove(d.path("job.yaml")))
	d.check(leader.cmd.Process.Kill())
	leader.wait(-1)
	d.run(0, "muster status o").says("running (stale)", "was killed")
	leader = d.start("coordinator job.yaml --ps 1 --listen " + addr)
	d.await("o", "config_error", complains("no such file"))
	d.save("job.yaml", strings.Replace(endless, "linear", "fm", 1))
	d.await("o", "the refusal", complains("model.type cannot change"))
	d.run(0, "muster stop o").says("stopped")
	leader.wait(143).says("the same command resumes")
}

func TestSweepOutlivesAServer(t *testing.T) {
	d := newDesk(t)
	// The third trial runs until its rate is edited, so the kill comes in time.
	const text = "data: {train: rows.csv, test: rows.csv, label: y}\nmodel: {type: linear}\nsweep: {parallel: 1}\n"
	d.save("job.yaml", text)
	sweep := d.start("muster sweep job.yaml --try train.epochs=1,-1,1000000 --checkpoint-every 100ms")
	third := func(s job.Status) bool { return training(s) && len(s.Trials) == 3 && s.Trials[2].State == "running" }
	d.kill(d.await("muster-sweep", "the third trial", third), "ps")
	d.await("muster-sweep", "the restart", func(s job.Status) bool { return s.Restarts > 0 && third(s) })
	d.save("job.yaml", text+"train: {learning_rate: 1e35}\n")
	sweep.wait(0).says("2 of 3 trials had ended", "failed: diverged", "failed: bad_config", "best: train.epochs=1\n", "test AUC 0.9")
	for i := range 3 {
		if n := strings.Count(sweep.stdout(), fmt.Sprintf("trial %d of 3", i+1)); n != 1 {
			t.Errorf("trial %d ended %d times:\n%s", i+1, n, sweep.stdout())
		}
	}
	d.run(0, "muster status muster-sweep").says("train.epochs=1 ", "succeeded: held-out AUC", "failed (diverged)")
	d.run(0, "muster eval muster-sweep rows.csv").says(train.Metrics(d.status("muster-sweep").Metrics).String())
}

func TestDemoWithChaos(t *testing.T) {
	if compute.RaceEnabled() {
		t.Skip("the demo's 500,000 examples take too long under the race detector")
	}
	d := newDesk(t)
	demo := d.run(0, "muster demo --chaos").says("killing a worker", "killing a parameter server", "killing the coordinator",
		"resumed from checkpoints/", "nothing rolled back", "examples due: 500000    examples applied: 500000")
	folders, _ := filepath.Glob(d.path("muster-demo-*"))
	status := d.status(filepath.Base(folders[0]))
	var auc, best float64
	_, summary, _ := strings.Cut(demo.stdout(), "\n\n")
	_, err := fmt.Sscanf(summary, "test AUC %f; the best possible, with the generator's own probabilities, is %f", &auc, &best)
	if err != nil || auc < 0.7 || auc > best || status.Restarts < 2 || status.Progress.ExamplesApplied != 500000 {
		t.Errorf("the AUC is %v of %v (%v), with the status %+v", auc, best, err, status)
	}
}

func TestDemoOfAStream(t *testing.T) {
	d := newDesk(t)
	demo := d.run(0, "muster demo --follow --out stream").says("tastes shift", "killing a parameter server", "resumed from checkpoints/",
		"events written: 85000    applied: 85000    in the served version: 85000")
	var aucs []float64
	for _, line := range regexp.MustCompile(`(?m)^ +[\d,]+ +\d+ +(0\.\d+) `).FindAllStringSubmatch(demo.stdout(), -1) {
		auc, _ := strconv.ParseFloat(line[1], 64)
		aucs = append(aucs, auc)
	}
	// The fifth file is the first after the shift, and the thirteenth is scored once the model has caught up.
	if len(aucs) != 16 || aucs[12] < aucs[4]+0.05 {
		t.Errorf("the served model does not recover from the shift: %v", aucs)
	}
	if status := d.status("stream/job"); status.State != "stopped" {
		t.Errorf("the demo has left its job %s", status.State)
	}
	testkit.WantText(t, "a second run", d.run(2, "muster demo --follow --out stream").stderr(), "is not empty")
}

func TestTheBenchmarkOfFreshnessSeesAnEvent(t *testing.T) {
	var line struct {
		Events int     `json:"events"`
		Median float64 `json:"p50_s"`
	}
	printed := newDesk(t).run(0, "muster bench fresh --seconds 0.1 --workers 1").stdout()
	if err := json.Unmarshal([]byte(printed), &line); err != nil || line.Events < 1 || line.Median <= 0 {
		t.Errorf("it printed %s: %v", printed, err)
	}
}

func TestDocsGiveEachFlagItsKey(t *testing.T) {
	runCommand().Flags().VisitAll(func(f *pflag.Flag) {
		page, row := "commands.md", "`--"+f.Name+" "
		if f.Value.Type() == "bool" {
			row = "`--" + f.Name + "`"
		}
		if key := keyOf(f); key != "" {
			page, row = "configuration.md", fmt.Sprintf("| `%s` | `--%s` |", key, f.Name)
		} else if f.Name == "set" {
			page = "configuration.md"
		}
		if !strings.Contains(testkit.ReadText("../../../docs/"+page), row) {
			t.Errorf("docs/%s lacks %s", page, row)
		}
	})
}
