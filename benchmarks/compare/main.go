package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/muster/muster/benchmarks/internal/harness"
	"github.com/muster/muster/internal/compute/kernel"
)

type comparison struct {
	// A peer is empty if it does not run.
	muster, earlier, peer, torchPeer, torchRec string
	// root is the repository's folder.
	root, scratch, clicks string
	rounds, repeats       int
	progress              io.Writer
}

func main() {
	var c comparison
	flag.StringVar(&c.peer, "peer", "",
		`the program that runs TensorFlow's workloads, or "none" (default ../shared/peers/tf_best, if present)`)
	flag.StringVar(&c.torchRec, "torchrec", os.Getenv("MUSTER_TORCHREC_PYTHON"),
		"a Python interpreter that has torch and fbgemm-gpu-cpu, as MUSTER_TORCHREC_PYTHON may name too")
	flag.StringVar(&c.earlier, "earlier", "", "another muster binary to compare with")
	flag.StringVar(&c.clicks, "clicks", "", "a folder with train.csv and test.csv, whose label is the column label")
	flag.StringVar(&c.torchPeer, "torch-peer", "",
		`the Python script that runs ctr in one process, or "none" (default ../shared/peers/torch_peer.py, if present)`)
	flag.StringVar(&c.muster, "muster", "", "a muster binary to measure, instead of building one")
	flag.IntVar(&c.rounds, "rounds", 3, "launches of each side for each workload")
	flag.IntVar(&c.repeats, "repeats", 3, "timed runs in each launch, whose median counts")
	flag.Parse()
	harness.Main("compare", func(ctx context.Context, scratch string) error {
		c.scratch = scratch
		return c.run(ctx, flag.Args())
	})
}

func (c comparison) run(ctx context.Context, names []string) error {
	chosen, err := c.choose(names)
	if err != nil {
		return err
	}
	if c.rounds < 1 || c.repeats < 1 {
		return errors.New("-rounds and -repeats must be at least 1")
	}
	listed, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	c.root = strings.TrimSpace(string(listed))
	if err != nil || c.root == "" {
		return errors.New("run this inside Muster's repository, with go on the path")
	}
	peers := filepath.Join(c.root, "..", "shared", "peers")
	if c.peer, err = findPeer(c.peer, filepath.Join(peers, "tf_best"), exec.LookPath); err != nil {
		return fmt.Errorf("-peer: %w", err)
	}
	if c.torchPeer, err = findPeer(c.torchPeer, filepath.Join(peers, "torch_peer.py"), os.Stat); err != nil {
		return fmt.Errorf("-torch-peer: %w", err)
	}
	if c.muster == "" {
		if c.muster, err = harness.Build(ctx, c.scratch, ""); err != nil {
			return err
		}
	}
	c.progress = os.Stderr
	return c.print(ctx, os.Stdout, chosen)
}

// findPeer returns the peer that a flag names, or else the usual one. It returns "" if Muster is to run alone.
func findPeer[T any](given, usual string, find func(string) (T, error)) (string, error) {
	if given == "none" {
		return "", nil
	}
	peer := cmp.Or(given, usual)
	_, err := find(peer)
	if err != nil && given == "" {
		fmt.Fprintf(os.Stderr, "%s is absent, so Muster runs without it\n", peer)
		return "", nil
	}
	return peer, err
}

// print goes on after a workload that fails, and returns every failure at the end.
func (c comparison) print(ctx context.Context, out io.Writer, chosen []workload) error {
	var table strings.Builder
	var failures []error
	for _, w := range chosen {
		ours, peers := c.sides(w)
		rounds, err := c.measure(ctx, append(ours, peers...))
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", w.name, err))
		}
		if ctx.Err() != nil {
			break
		}
		table.WriteString(w.rows(namesOf(peers), rounds))
	}
	_, err := fmt.Fprintf(out, "%s%s\nMedian (least to most) of %d launches with %d timed runs each, on %d cores, %s/%s, kernels %s.\n",
		tableHead, table.String(), c.rounds, c.repeats, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, kernel.Active())
	return errors.Join(append(failures, err)...)
}
