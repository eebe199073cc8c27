package main

import (
	"fmt"
	"slices"
	"strings"
)

// better says whether a higher or a lower figure is the better one. With neither, no ratio is printed.
type better int

const (
	neither better = iota
	higher
	lower
)

type figure struct {
	key    string
	better better
}

type workload struct {
	name    string
	figures []figure
	// bench is the arguments of muster bench, if they are more than the name.
	bench []string
	// once says that a launch has one timed run, and local that Muster does not run over TCP too.
	once, local bool

	// These name the workload of TensorFlow and of TorchRec, where they have a twin.
	tensorFlow, torchRec string
	pyTorch              bool
	// oneCopy is the arguments of muster bench for the peer that keeps one copy.
	oneCopy []string

	// model is the flags of muster run. A workload that has them is not one of muster bench.
	model []string
}

var (
	closures = figure{"closures_per_s", higher}
	steps    = figure{"steps_per_s", higher}
	examples = figure{"examples_per_s", higher}
	logLoss  = figure{"held_out_log_loss", neither}
	share    = figure{"share_of_limit", neither}
	epoch    = []figure{{trainSeconds, lower}, {predictSeconds, lower}, {testAUC, neither}}
)

var workloads = []workload{
	{name: "noop", tensorFlow: "noop", figures: []figure{closures}},
	{name: "python-noop", tensorFlow: "noop", local: true, figures: []figure{closures}},
	{name: "roundtrip", tensorFlow: "roundtrip", figures: []figure{{"p50_ms", lower}, {"p99_ms", lower}}},
	{name: "counter", tensorFlow: "counter", figures: []figure{closures, {"miscount", neither}}},
	{name: "dense", tensorFlow: "dense", figures: []figure{{"gb_per_s", higher}, share, {"share_of_raw_tcp", neither}}},
	{name: "sparse", tensorFlow: "sparse", torchRec: "sparse", figures: []figure{steps}},
	{name: "mlp", tensorFlow: "mlp", figures: []figure{examples, {"s_to_88", lower}, {"accuracy_at_5_epochs", neither}, share}},
	{name: "ctr", tensorFlow: "ctr", torchRec: "ctr", figures: []figure{examples, logLoss, share}},
	{name: "torch", pyTorch: true, torchRec: "ctr", local: true, figures: []figure{examples}},
	{name: "startup", tensorFlow: "startup", once: true, figures: []figure{{"first_result_s", lower}, {largestProcess, lower}}},
	{
		name: "copies", bench: []string{"sparse", "--ps", "2", "--replicas", "2"}, oneCopy: []string{"sparse", "--ps", "2"},
		local: true, figures: []figure{steps},
	},
	{name: "recovery", local: true, figures: []figure{
		{"killed_server_s", neither}, {"killed_coordinator_s", neither}, {"frozen_worker_s", neither}, {"frozen_worker_lost_s", neither},
		{"copies_killed_server_s", neither}, {"copies_drained_server_s", neither}, {"copies_frozen_server_s", neither},
	}},
	{name: "linear", model: []string{"--model", "linear"}, figures: epoch},
	{name: "deepfm", model: []string{"--model", "deepfm", "--set", "model.dim=8", "--set", "model.hidden=[64,32]"}, figures: epoch},
}

// choose returns the workloads that are named, or else all that can run.
func (c comparison) choose(names []string) ([]workload, error) {
	var known []string
	var chosen []workload
	for _, w := range workloads {
		known = append(known, w.name)
		named, lacksRows := slices.Contains(names, w.name), w.model != nil && c.clicks == ""
		if named && lacksRows {
			return nil, fmt.Errorf("%s needs -clicks", w.name)
		}
		if named || len(names) == 0 && !lacksRows {
			chosen = append(chosen, w)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
