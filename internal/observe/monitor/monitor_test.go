package monitor

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"go.uber.org/goleak"
	"go.uber.org/zap/zaptest"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve returns a function that gets a path, and fails unless the reply has the code.
func serve(t *testing.T, c Config) func(path string, code int) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c.Log = zaptest.NewLogger(t)
	if c.Meter == nil {
		c.Meter = new(meter.Meter)
	}
	t.Cleanup(Serve(listener, c))
	return func(path string, code int) string {
		t.Helper()
		reply, err := http.Get("http://" + listener.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if err != nil || reply.StatusCode != code {
			t.Fatalf("%s gave %d, want %d: %v\n%s", path, reply.StatusCode, code, err, body)
		}
		return string(body)
	}
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains("\n"+text, "\n"+line+"\n") {
			t.Errorf("no line is %s in:\n%s", line, text)
		}
	}
}

func TestEachCountHasItsMetric(t *testing.T) {
	m := new(meter.Meter)
	m.Sessions.Add(1)
	m.Refused.Add(2)
	m.Closures.Add(3)
	m.Failures.Add(4)
	m.Reading.Add(5e8)
	m.Pulling.Add(6e9)
	m.Computing.Add(7e9)
	m.Pushing.Add(8e9)
	m.Received.Add(9)
	m.Sent.Add(10)
	wantLines(t, serve(t, Config{Role: pb.RoleWorker, Meter: m})("/metrics", http.StatusOK),
		`muster_ready{role="worker"} 0`, "muster_sessions_total 1", "muster_connections_refused_total 2",
		"muster_worker_closures_total 3", "muster_worker_closure_failures_total 4",
		`muster_worker_busy_seconds_total{activity="reading"} 0.5`, `muster_worker_busy_seconds_total{activity="pulling"} 6`,
		`muster_worker_busy_seconds_total{activity="computing"} 7`, `muster_worker_busy_seconds_total{activity="pushing"} 8`)
	m.Ready.Store(true)
	wantLines(t, serve(t, Config{Role: pb.RoleServer, Meter: m})("/metrics", http.StatusOK),
		`muster_ready{role="ps"} 1`, "muster_ps_received_bytes_total 9", "muster_ps_sent_bytes_total 10")
}

func TestACoordinatorThatDoesNotLeadYetIsScraped(t *testing.T) {
	text := serve(t, Config{Role: pb.RoleCoordinator, Job: func() *Job { return nil }})("/metrics", http.StatusOK)
	wantLines(t, text, `muster_ready{role="coordinator"} 0`)
	if strings.Contains(text, "muster_job_") {
		t.Errorf("it has a job's metrics:\n%s", text)
	}
}

func TestUsersTextBreaksNoScrape(t *testing.T) {
	metrics := map[string]float64{"a \"b\"\n\\} 1": 1, "a\xff": 2, strings.Repeat("a", 1<<20): 3, "aé": 4}
	for i := range 1000 {
		metrics[fmt.Sprint("step ", i)] = 5
	}
	job := func() *Job { return &Job{Metrics: metrics, Applied: 6} }
	text := serve(t, Config{Role: pb.RoleCoordinator, Job: job})("/metrics", http.StatusOK)
	wantLines(t, text, `muster_job_metric{name="a \"b\"\n\\} 1"} 1`, `muster_job_metric{name="aé"} 4`, "muster_job_examples_applied 6")
	if got := strings.Count(text, "\nmuster_job_metric{"); got != maxLabelValues || len(text) > 1<<16 {
		t.Errorf("%d series take %d bytes", got, len(text))
	}
}

func TestTheManualListsExactlyTheMetrics(t *testing.T) {
	page, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	one := map[string]float64{"one": 1}
	var served string
	for _, role := range []string{pb.RoleCoordinator, pb.RoleWorker, pb.RoleServer} {
		job := func() *Job {
			return &Job{States: one, Metrics: one, Nodes: one, Trials: one, Following: &Following{Metrics: one, Version: 1}}
		}
		served += serve(t, Config{Role: role, Job: job})("/metrics", http.StatusOK)
	}
	names := regexp.MustCompile(`\bmuster_\w+`)
	for _, name := range names.FindAllString(served, -1) {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/monitoring.md lacks %s", name)
		}
	}
	for _, name := range names.FindAllString(string(page), -1) {
		if !strings.Contains(served, "# TYPE "+name+" ") {
			t.Errorf("no role serves %s", name)
		}
	}
}

func TestProfiles(t *testing.T) {
	get := serve(t, Config{Role: pb.RoleWorker, Pprof: true})
	wantLines(t, get("/debug/pprof/", http.StatusOK), "heap", "goroutine")
	for path, kind := range map[string]string{"heap?gc=1": "space", "profile?seconds=1": "cpu"} {
		if p, err := profile.ParseData([]byte(get("/debug/pprof/"+path, http.StatusOK))); err != nil || p.PeriodType.Type != kind {
			t.Errorf("%s is no profile of %s: %v", path, kind, err)
		}
	}
	if stacks := get("/debug/pprof/goroutine?debug=2", http.StatusOK); !strings.Contains(stacks, t.Name()) {
		t.Errorf("the stacks lack this test:\n%s", stacks)
	}
	if trace := get("/debug/pprof/trace", http.StatusOK); !strings.HasPrefix(trace, "go 1.") {
		t.Errorf("the trace begins %.16q", trace)
	}
	get("/debug/pprof/nothing", http.StatusNotFound)
	for _, path := range []string{"profile?seconds=0", "profile?seconds=301", "trace?seconds=soon", "heap?seconds=1", "heap?debug=x"} {
		get("/debug/pprof/"+path, http.StatusBadRequest)
	}
}

func TestProfilesAreServedOnlyOnRequest(t *testing.T) {
	serve(t, Config{Role: pb.RoleWorker})("/debug/pprof/heap", http.StatusNotFound)
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/pprof/heap", nil)); pattern != "" {
		t.Errorf("the default mux has %s", pattern)
	}
}
