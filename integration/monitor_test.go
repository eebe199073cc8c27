//go:build linux

package integration

import (
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const alertRules = "../examples/prometheus/alerts.yml"

// monitored is the address of a node's --http.
type monitored string

// get gives the code 0 if nothing answers.
func (m monitored) get(path string) (code int, body string) {
	reply, err := (&http.Client{Timeout: *patience}).Get("http://" + string(m) + path)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text)
}

func (m monitored) awaitCode(t *testing.T, path string, want int) (body string) {
	t.Helper()
	await(t, string(m)+path+" to answer "+http.StatusText(want), func() bool {
		var code int
		code, body = m.get(path)
		return code == want
	})
	return body
}

func (m monitored) awaitMetric(t *testing.T, series string, ready func(float64) bool) {
	t.Helper()
	await(t, series+" at "+string(m), func() bool {
		_, body := m.get("/metrics")
		_, rest, _ := strings.Cut(body, "\n"+series+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(text, 64)
		return err == nil && ready(value)
	})
}

func (m monitored) awaitValue(t *testing.T, series string, want float64) {
	t.Helper()
	m.awaitMetric(t, series, func(value float64) bool { return value == want })
}

func (m monitored) awaitPositive(t *testing.T, series string) {
	t.Helper()
	m.awaitMetric(t, series, func(value float64) bool { return value > 0 })
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		testkit.SkipOrFail(t, "promtool is not on PATH: Debian's prometheus has it")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := outputOf(cmd); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func TestProbesAndMetricsFollowTheJob(t *testing.T) {
	r := parallelRig(t)
	lead, work, serve := monitored(r.freeAddr()), monitored(r.freeAddr()), monitored(r.freeAddr())
	worker := r.worker("--http", string(work), "--pprof")
	work.awaitCode(t, "/livez", http.StatusOK)
	work.awaitCode(t, "/readyz", http.StatusServiceUnavailable)

	// Its servers may find it only once it is ready.
	coordinator := r.coordinator(1, "--http", string(lead))
	lead.awaitCode(t, "/readyz", http.StatusOK)
	lead.awaitValue(t, "muster_job_waiting", 1)
	lead.awaitValue(t, `muster_job_nodes{role="ps"}`, 0)
	r.start("program", "--role=ps", "--join", r.addr, "--http", string(serve))
	p := r.program()
	p.pass(steps(0, 10))
	for _, node := range []monitored{work, serve} {
		node.awaitCode(t, "/readyz", http.StatusOK)
		node.awaitValue(t, "muster_sessions_total", 1)
	}
	work.awaitValue(t, "muster_worker_closures_total", 10)
	work.awaitPositive(t, `muster_worker_busy_seconds_total{activity="pushing"}`)
	serve.awaitPositive(t, "muster_ps_received_bytes_total")
	lead.awaitValue(t, "muster_job_waiting", 0)
	lead.awaitValue(t, `muster_job_state{state="running"}`, 1)
	lead.awaitValue(t, `muster_job_nodes{role="ps"}`, 1)
	lead.awaitValue(t, "muster_job_single_copy_partitions", 64)
	lead.awaitPositive(t, `muster_job_busy_seconds_total{activity="pushing"}`)
	stacks := work.awaitCode(t, "/debug/pprof/goroutine?debug=1", http.StatusOK)
	testkit.WantText(t, "the worker's stacks", stacks, "muster/internal/executor")
	serve.awaitCode(t, "/debug/pprof/goroutine", http.StatusNotFound)

	r.kill(coordinator.pid)
	for _, node := range []monitored{work, serve} {
		node.awaitCode(t, "/readyz", http.StatusServiceUnavailable)
		node.awaitCode(t, "/livez", http.StatusOK)
	}
	r.coordinator(1, "--http", string(lead))
	work.awaitValue(t, "muster_sessions_total", 2)
	lead.awaitValue(t, "muster_job_restarts_total", 1)
	r.program().finish()
	worker.wantExit(0)
}

func TestALocalClusterServesWhatTheAlertsNeed(t *testing.T) {
	r := parallelRig(t)
	lead := monitored(r.freeAddr())
	// A job that follows a stream has every metric.
	data := r.write("rows.csv", "site,clicked\n"+strings.Repeat("news,1\nshop,0\n", 1000))
	run := r.start("muster", "run", "--follow", "--train", data, "--label=clicked", "--set=publish.every=1s", "--workers=1",
		"--out", r.out, "--http", string(lead))
	lead.awaitValue(t, "muster_job_examples_applied", 2000)
	lead.awaitValue(t, "muster_follow_version_examples", 2000)
	lead.awaitValue(t, "muster_follow_files_total", 1)
	lead.awaitValue(t, "muster_follow_lag_files", 0)
	lead.awaitPositive(t, "muster_follow_version_age_seconds")
	lead.awaitPositive(t, `muster_follow_metric{name="auc"}`)
	scrapes := map[string]string{}
	for _, n := range r.awaitStatus("three nodes", func(s job.Status) bool { return len(s.Nodes) == 3 }).Nodes {
		if (n.HTTP == string(lead)) != (n.Role == roleCoordinator) {
			t.Fatalf("the %s serves at %q, and the coordinator was given %s", n.Role, n.HTTP, lead)
		}
		scrapes[n.Role] = monitored(n.HTTP).awaitCode(t, "/metrics", http.StatusOK)
		testkit.WantText(t, "the metrics", scrapes[n.Role], `muster_ready{role="`+n.Role+`"}`, "process_resident_memory_bytes")
	}
	run.end()

	named := regexp.MustCompile(`\bmuster_\w+`).FindAllString(testkit.ReadText(alertRules), -1)
	if len(named) == 0 {
		t.Fatal("the alert rules name no metric")
	}
	for _, name := range named {
		testkit.WantText(t, "the coordinator's metrics", scrapes[roleCoordinator], "# TYPE "+name+" ")
	}
	for role, text := range scrapes {
		t.Run("promtool accepts the "+role, func(t *testing.T) { promtool(t, text, "check", "metrics") })
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	cases := strings.Replace(alertRules, ".yml", "_test.yml", 1)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(testkit.ReadText(alertRules), -1) {
		testkit.WantText(t, cases, testkit.ReadText(cases), "alertname: "+alert[1])
		testkit.WantText(t, "the manual", testkit.ReadText("../docs/monitoring.md"), "`"+alert[1]+"`")
	}
	promtool(t, "", "check", "rules", alertRules)
	promtool(t, "", "test", "rules", cases)
}

func TestABadHTTPSettingIsNamed(t *testing.T) {
	r := parallelRig(t)
	taken := r.listen().Addr().String()
	testkit.WantText(t, "the error", r.worker("--http", taken).wantExit(1).stderr(), taken, "give --http another port")
	testkit.WantText(t, "the error", r.worker("--http", r.host).wantExit(2).stderr(), "--http")
	testkit.WantText(t, "the error", r.supervised("--pprof").wantExit(2).stderr(), "--pprof", "needs --http")
	r.supervised("--http", taken).wantExit(1)
	r.wantFailure("port_in_use", taken, "--http")
}
