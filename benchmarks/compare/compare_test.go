package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// script stands in for one side.
func script(t *testing.T, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "side")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o777); err != nil {
		t.Fatal(err)
	}
	return path
}

func table(t *testing.T, c comparison, names ...string) (string, error) {
	t.Helper()
	chosen, err := c.choose(names)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	c.progress, c.repeats, c.scratch = io.Discard, 5, t.TempDir()
	err = c.print(t.Context(), &out, chosen)
	return out.String(), err
}

func wantRows(t *testing.T, got string, rows ...string) {
	t.Helper()
	for _, row := range rows {
		if !strings.Contains(got, row+"\n") {
			t.Errorf("no row %s in\n%s", row, got)
		}
	}
}

func TestSidesTakeTurnsAndRatiosFavourTheBetter(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	t.Setenv("LOG", log)
	got, err := table(t, comparison{
		rounds: 2,
		muster: script(t, `echo "$*" >>"$LOG"; case "$*" in *tcp*) rate=500000;; *) rate=1234567;; esac
			echo '{"closures_per_s": '$rate', "first_result_s": 0.05, "memory_mib": {"a": {"rss": 20}, "b": {"rss": 10}}}'`),
		peer: script(t, `echo "$*" >>"$LOG"; echo '{"closures_per_s": 1000, "first_result_s": 5, "memory_mib": {"a": {"rss": 480}}}'`),
	}, "noop", "startup", "recovery")
	if err != nil {
		t.Fatal(err)
	}
	wantRows(t, got,
		"| `noop` | `closures_per_s` | 1,230,000 | 500,000 | TensorFlow | 1,000 | 1,230 | 500 |",
		"| `startup` | `first_result_s` | 0.05 | 0.05 | TensorFlow | 5 | 100 | 100 |",
		"| `startup` | `largest_rss_mib` | 20 | 20 | TensorFlow | 480 | 24 | 24 |")
	want := `bench noop --repeats 5 --seed 1
bench noop --repeats 5 --transport tcp --seed 1
noop --repeats 5
noop --repeats 5
bench noop --repeats 5 --transport tcp --seed 2
bench noop --repeats 5 --seed 2
bench startup --seed 1
bench startup --transport tcp --seed 1
startup
startup
bench startup --transport tcp --seed 2
bench startup --seed 2
bench recovery --repeats 5 --seed 1
bench recovery --repeats 5 --seed 2
`
	if launches, _ := os.ReadFile(log); string(launches) != want {
		t.Errorf("the launches were\n%s", launches)
	}
}

func TestEachWorkloadHasItsOwnPeers(t *testing.T) {
	t.Setenv("MUSTER_PYTHON", script(t, `[ "$*" = peer.py ] && echo '{"examples_per_s": 4}'`))
	got, err := table(t, comparison{
		rounds: 1, torchPeer: "peer.py",
		muster: script(t, `case "$*" in *replicas*) steps=3;; *) steps=5;; esac; echo '{"examples_per_s": 12, "steps_per_s": '$steps'}'`),
		peer:   script(t, `echo '{"examples_per_s": 6}'`), torchRec: script(t, `echo '{"examples_per_s": 8}'`),
	}, "ctr", "torch", "copies")
	if err != nil {
		t.Fatal(err)
	}
	wantRows(t, got,
		"| `ctr` | `examples_per_s` | 12 | 12 | TensorFlow | 6 | 2 | 2 |",
		"| `ctr` | `examples_per_s` | 12 | 12 | TorchRec | 8 | 1.5 | 1.5 |",
		"| `torch` | `examples_per_s` | 12 |  | PyTorch | 4 | 3 |  |",
		"| `copies` | `steps_per_s` | 3 |  | One copy | 5 | 0.6 |  |")
}

func TestPeersScoreTheRowsThatMusterHoldsOut(t *testing.T) {
	// The rows are the seed, and a peer's loss is the rows.
	peer := script(t, `echo '{"held_out_log_loss": '$(cat "$MUSTER_HELD_OUT")'}'`)
	muster := script(t, `[ "$7" = --held-out ] && echo "$6" >"$8"; echo {}`)
	got, err := table(t, comparison{rounds: 3, muster: muster, peer: peer, torchRec: peer}, "ctr")
	if err != nil {
		t.Fatal(err)
	}
	wantRows(t, got, "| TensorFlow | 2 (1 to 3) |  |  |", "| TorchRec | 2 (1 to 3) |  |  |")
}

func TestEachBuildScoresItsOwnModel(t *testing.T) {
	build := func(auc string) string { return script(t, `echo '{"metrics": {"auc": `+auc+`}}'`) }
	got, err := table(t, comparison{rounds: 1, muster: build("0.7512"), earlier: build("0.7498"), clicks: "clicks"}, "linear")
	if err != nil {
		t.Fatal(err)
	}
	wantRows(t, got, "| `linear` | `test_auc` | 0.7512 |  | The earlier build | 0.7498 |  |  |")
}

func TestAloneAndPastAFailure(t *testing.T) {
	muster := script(t, `[ "$2" = mlp ] && { echo no data >&2; exit 1; }; echo '{"examples_per_s": 12, "held_out_log_loss": null}'`)
	got, err := table(t, comparison{rounds: 1, muster: muster}, "mlp", "ctr")
	if err == nil || !strings.Contains(err.Error(), "no data") {
		t.Errorf("the error is %v", err)
	}
	wantRows(t, got,
		"| `mlp` | failed | | | | | | |",
		"| `ctr` | `examples_per_s` | 12 | 12 | | | | |",
		"| `ctr` | `held_out_log_loss` |  |  | | | | |")
}

func TestRatiosArePairedWithinRounds(t *testing.T) {
	w := workload{name: "w", figures: []figure{{"s", lower}}}
	got := w.rows([]string{"p"}, []round{{musterSide: {"s": 1}, "p": {"s": 4}}, {musterSide: {"s": 2}, "p": {"s": 4}}, {"p": {"s": 9}}})
	wantRows(t, got, "| `w` | `s` | 1.5 (1 to 2), in 2 of 3 |  | p | 4 (4 to 9) | 3 (2 to 4), in 2 of 3 |  |")
}

func TestAWorkloadThatCannotRunIsNamed(t *testing.T) {
	for name, want := range map[string]string{"nope": `"nope"`, "deepfm": "deepfm needs -clicks"} {
		if _, err := (comparison{}).choose([]string{"noop", name}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error for %s is %v", name, err)
		}
	}
}
