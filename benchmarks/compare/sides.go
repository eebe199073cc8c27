package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/muster/muster/benchmarks/internal/harness"
)

// The names of the sides that are not peers.
const (
	musterSide = "Muster"
	tcpSide    = "Muster over TCP"
)

type launcher func(ctx context.Context, seed int) (figures, error)

// side is one of the programs that a round launches.
type side struct {
	name   string
	launch launcher
}

func namesOf(sides []side) (names []string) {
	for _, s := range sides {
		names = append(names, s.name)
	}
	return names
}

// sides returns the ways in which Muster runs a workload, and the peers that are present.
func (c comparison) sides(w workload) (ours, peers []side) {
	if w.model != nil {
		if c.earlier != "" {
			peers = []side{{"The earlier build", c.epoch(c.earlier, w.model)}}
		}
		return []side{{musterSide, c.epoch(c.muster, w.model)}}, peers
	}
	var repeats []string
	if !w.once {
		repeats = []string{"--repeats", strconv.Itoa(c.repeats)}
	}
	args := w.bench
	if args == nil {
		args = []string{w.name}
	}
	overTCP := []string{"--transport", "tcp"}
	ours = []side{{musterSide, c.bench(c.muster, args, repeats)}}
	if !w.local {
		ours = append(ours, side{tcpSide, c.bench(c.muster, args, repeats, overTCP)})
	}
	if !w.local && c.earlier != "" {
		peers = append(peers, side{"The earlier build over TCP", c.bench(c.earlier, args, repeats, overTCP)})
	}
	if w.oneCopy != nil {
		peers = append(peers, side{"One copy", c.bench(c.muster, w.oneCopy, repeats)})
	}
	if w.tensorFlow != "" && c.peer != "" {
		peers = append(peers, side{"TensorFlow", c.tensorFlow(w, repeats)})
	}
	if w.pyTorch && c.torchPeer != "" {
		peers = append(peers, side{"PyTorch", c.pyTorch})
	}
	if w.torchRec != "" && c.torchRec != "" {
		peers = append(peers, side{"TorchRec", c.fusedKernels(w, repeats)})
		peers = append(peers, side{"TorchRec, row-wise", c.fusedKernels(w, slices.Concat(repeats, []string{"--row-wise"}))})
	}
	return ours, peers
}

func (c comparison) bench(muster string, args ...[]string) launcher {
	return func(ctx context.Context, seed int) (figures, error) {
		all := slices.Concat([]string{"bench"}, slices.Concat(args...), []string{"--seed", strconv.Itoa(seed)})
		return c.figuresOf(harness.Command(ctx, muster, all...))
	}
}

// withHeldOut returns this process's environment. If the workload is scored, that names a file with the rows that Muster holds out.
func (c comparison) withHeldOut(ctx context.Context, w workload, seed int) ([]string, error) {
	if !slices.Contains(w.figures, logLoss) {
		return os.Environ(), nil
	}
	path := filepath.Join(c.scratch, "held-out.json")
	_, err := harness.Output(
		harness.Command(ctx, c.muster, "bench", w.name, "--closures", "1", "--seed", strconv.Itoa(seed), "--held-out", path),
	)
	return append(os.Environ(), "MUSTER_HELD_OUT="+path), err
}

func (c comparison) script(name string) string {
	return filepath.Join(c.root, "benchmarks", "compare", name)
}

func (c comparison) tensorFlow(w workload, repeats []string) launcher {
	return func(ctx context.Context, seed int) (_ figures, err error) {
		command := harness.Command(ctx, c.peer, append([]string{w.tensorFlow}, repeats...)...)
		if command.Env, err = c.withHeldOut(ctx, w, seed); err != nil {
			return nil, err
		}
		if slices.Contains(w.figures, logLoss) {
			command.Env = append(command.Env, "PYTHONPATH="+c.script("same_rows"))
		}
		return c.figuresOf(command)
	}
}

func (c comparison) pyTorch(ctx context.Context, _ int) (figures, error) {
	return c.figuresOf(harness.Command(ctx, cmp.Or(os.Getenv("MUSTER_PYTHON"), "python3"), c.torchPeer))
}

func (c comparison) fusedKernels(w workload, flags []string) launcher {
	return func(ctx context.Context, seed int) (figures, error) {
		args := append([]string{c.script("torchrec_peer.py"), w.torchRec, fmt.Sprint("--seed=", seed)}, flags...)
		command := harness.Command(ctx, c.torchRec, args...)
		environment, err := c.withHeldOut(ctx, w, seed)
		if err != nil {
			return nil, err
		}
		command.Env = append(environment, "PYTHONPATH="+filepath.Join(c.root, "python"))
		return c.figuresOf(command)
	}
}
