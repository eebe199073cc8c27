package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/python/pythontest"
	"github.com/muster/muster/internal/testing/testkit"
)

// With this variable the test binary is the command, in every process of its cluster.
const asCommand = "MUSTER_BENCH_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) == "" {
		os.Exit(testkit.RunWithOwnConfig(m))
	}
	tableRows, poolBatches, shardFloats, clickRows, steadyRows, stepsInPass = 50_000, 6, 1<<15, 1000, 2000, 2
	if err := Command().Execute(); err != nil {
		os.Exit(exitBadFlags)
	}
}

func execute(t *testing.T, args ...string) (stdout []byte, stderr string, code int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	var errorOutput bytes.Buffer
	command := exec.CommandContext(ctx, self, args...)
	command.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+t.TempDir(), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	command.Stderr = &errorOutput
	stdout, err = command.Output()
	if command.ProcessState == nil {
		t.Fatal(err)
	}
	return stdout, errorOutput.String(), command.ProcessState.ExitCode()
}

type printed map[string]json.RawMessage

func benchmark(t *testing.T, args ...string) (line printed) {
	t.Helper()
	stdout, stderr, code := execute(t, args...)
	if err := json.Unmarshal(stdout, &line); err != nil || code != 0 || bytes.Count(stdout, []byte("\n")) != 1 {
		t.Fatalf("want exit 0 and one JSON line, got exit %d and %q\n%s", code, stdout, stderr)
	}
	if got := field[string](t, line, "workload"); got != args[0] {
		t.Errorf("the workload is %q", got)
	}
	return line
}

func field[T any](t *testing.T, line printed, key string) T {
	t.Helper()
	var value *T
	if err := json.Unmarshal(line[key], &value); err != nil || value == nil {
		t.Fatalf("%s is %q: %v", key, line[key], err)
	}
	return *value
}

func wantPositive(t *testing.T, line printed, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if value := field[float64](t, line, key); value <= 0 {
			t.Errorf("%s is %v", key, value)
		}
	}
}

func TestNoopUnderEachProfile(t *testing.T) {
	for _, profile := range append(strings.Split(names(profiles), ", "), "") {
		line := benchmark(t, "noop", "--closures=100", "--repeats=3", "--profile="+profile)
		wantPositive(t, line, "closures_per_s", "steps_per_s")
		if runs := field[[]printed](t, line, "runs"); len(runs) != 3 {
			t.Errorf("%d runs", len(runs))
		}
	}
}

func TestPythonNoop(t *testing.T) {
	pythontest.Need(t)
	line := benchmark(t, "python-noop", "--closures=100", "--repeats=2", "--workers=1")
	wantPositive(t, line, "closures_per_s", "steps_per_s")
	if runs := field[[]printed](t, line, "runs"); len(runs) != 2 {
		t.Errorf("%d runs", len(runs))
	}
}

func TestRoundtrip(t *testing.T) {
	wantPositive(t, benchmark(t, "roundtrip", "--closures=20"), "p50_ms", "p99_ms")
}

func TestCounterIsExact(t *testing.T) {
	line := benchmark(t, "counter", "--closures=500", "--repeats=2", "--workers=3", "--ps=2")
	for _, run := range field[[]printed](t, line, "runs") {
		if miscount := field[int](t, run, "miscount"); miscount != 0 {
			t.Errorf("the count is off by %d", miscount)
		}
	}
}

func TestDenseAppliesEveryStep(t *testing.T) {
	line := benchmark(t, "dense", "--closures=2", "--workers=1", "--transport=tcp")
	wantPositive(t, line, "gb_per_s", "raw_tcp_gb_per_s")
	wantShareOfLimit(t, line, "gb_per_s")
	const steps = 4 + 2
	if got, want := field[float64](t, line, "weight_lost"), 1-math.Pow(1-denseRate*gradientShare, steps); math.Abs(got-want) > 1e-6 {
		t.Errorf("a weight lost %v, want %v", got, want)
	}
}

func wantShareOfLimit(t *testing.T, line printed, figure string) {
	t.Helper()
	wantPositive(t, line, "limit_"+figure)
	want := field[float64](t, line, figure) / field[float64](t, line, "limit_"+figure)
	if got := field[float64](t, line, "share_of_limit"); math.Abs(got/want-1) > 1e-3 {
		t.Errorf("the share of the limit is %v, want %v", got, want)
	}
}

func TestCTRWritesTheRowsThatItScores(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows.json")
	line := benchmark(t, "ctr", "--closures=1", "--steps-per-closure=1", "--workers=1", "--held-out="+path)
	wantShareOfLimit(t, line, "examples_per_s")
	written, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var rows struct{ IDs, Numbers, Clicks []float64 }
	if err := json.Unmarshal(written, &rows); err != nil {
		t.Fatal(err)
	}
	if len(rows.Clicks) != tableBatch || len(rows.IDs) != batchIDs || len(rows.Numbers) != tableBatch*numericColumns {
		t.Errorf("the file has %d clicks, %d ids and %d numbers", len(rows.Clicks), len(rows.IDs), len(rows.Numbers))
	}
}

func TestOnlyTheDefaultTransportSharesMemory(t *testing.T) {
	for transport, want := range map[string]bool{"shared": runtime.GOOS == "linux", "unix": false, "tcp": false, "tls": false} {
		args := []string{"counter", "--closures=1", "--workers=1"}
		if transport != "shared" {
			args = append(args, "--transport="+transport)
		}
		if streams := field[int](t, benchmark(t, args...), "shared_memory_streams"); (streams > 0) != want {
			t.Errorf("over %s, %d streams have shared memory", transport, streams)
		}
	}
}

func TestSparse(t *testing.T) {
	line := benchmark(t, "sparse", "--closures=2", "--steps-per-closure=2", "--workers=1")
	if ids := field[float64](t, line, "ids_per_s") / field[float64](t, line, "steps_per_s"); math.Abs(ids/(1024*26)-1) > 1e-3 {
		t.Errorf("a step has %v ids", ids)
	}
}

func TestCTRLearns(t *testing.T) { wantClicksLearned(t, "ctr") }

func TestTorchLearns(t *testing.T) {
	pythontest.Need(t)
	wantClicksLearned(t, "torch")
}

func wantClicksLearned(t *testing.T, workload string) {
	t.Helper()
	line := benchmark(t, workload, "--closures=4", "--steps-per-closure=2", "--repeats=2", "--workers=1")
	wantPositive(t, line, "examples_per_s")
	runs := field[[]printed](t, line, "runs")
	early, late := field[float64](t, runs[0], "held_out_log_loss"), field[float64](t, runs[1], "held_out_log_loss")
	if late >= early || late >= math.Ln2 {
		t.Errorf("the held-out loss went from %v to %v", early, late)
	}
}

func TestMLPLearns(t *testing.T) {
	line := benchmark(t, "mlp", "--workers=1", "--steps-per-closure=5", "--data="+writeStripes(t, 10*mlpBatch))
	wantPositive(t, line, "examples_per_s", "s_to_87", "s_to_88")
	wantShareOfLimit(t, line, "examples_per_s")
	accuracy, steps := field[float64](t, line, "accuracy_at_5_epochs"), field[int](t, line, "steps_to_88")
	if accuracy < 0.99 || steps != stepsPerEvaluation {
		t.Errorf("accuracy %v, and 88%% after %d steps", accuracy, steps)
	}
}

func TestStartupCoversEveryProcess(t *testing.T) {
	folder := t.TempDir()
	line := benchmark(t, "startup", "--cpu-profile="+folder)
	wantPositive(t, line, "import_s", "first_result_s")
	if written, _ := filepath.Glob(filepath.Join(folder, "*.pprof")); len(written) != 5 {
		t.Errorf("the CPU profiles are %v", written)
	}
	if runtime.GOOS != "linux" {
		t.Skip("memory is read from /proc")
	}
	memory := field[map[string]printed](t, line, "memory_mib")
	for _, process := range []string{"supervisor", "coordinator", "ps0", "worker0", "worker1"} {
		wantPositive(t, memory[process], "rss", "peak", "anon")
	}
}

func TestRecovery(t *testing.T) {
	t.Parallel()
	wantPositive(t, benchmark(t, "recovery"),
		"killed_server_s", "killed_coordinator_s", "frozen_worker_s", "frozen_worker_lost_s", "usual_epoch_s")
}

func TestBadInputIsNamed(t *testing.T) {
	for _, c := range []struct {
		args, says string
		code       int
	}{
		{"", "name one workload", 2},
		{"nope", `not "nope"`, 2},
		{"noop --repeats=0", "--repeats", 2},
		{"noop --workers=0", "workers", 2},
		{"noop --profile=nope", "cached, scorer, weighted", 2},
		{"dense --profile=cached", "only to noop", 2},
		{"mlp --closures=3", "--closures", 2},
		{"counter --steps-per-closure=3", "--steps-per-closure", 2},
		{"startup --repeats=2", "starts once", 2},
		{"recovery --workers=1", "at least 2", 2},
		{"mlp --data=absent", "dataset-fashion-mnist", 1},
	} {
		stdout, stderr, code := execute(t, strings.Fields(c.args)...)
		if code != c.code || len(stdout) > 0 || !strings.Contains(stderr, c.says) {
			t.Errorf("%q: exit %d, %q and %q; want exit %d and %q", c.args, code, stdout, stderr, c.code, c.says)
		}
	}
}
