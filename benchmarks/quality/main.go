// Quality trains with default settings on public data, through the real muster binary,
// and prints each median of three seeds beside its target. It exits 1 if one is missed.
//
//	go run ./benchmarks/quality [-data DIR] [-images DIR] [-only TEXT]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/job"
)

const (
	seeds      = 3
	longestRun = 15 * time.Minute
)

func main() {
	data := flag.String("data", "../shared/data", "the folder of data sets")
	images := flag.String("images", "/usr/share/datasets/fashion-mnist", "the folder of Fashion-MNIST")
	only := flag.String("only", "", "run only the rows whose name has this text")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, slices.DeleteFunc(checks(*data, *images), func(c check) bool { return !strings.Contains(c.name, *only) }))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "quality:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w io.Writer, checks []check) error {
	if len(checks) == 0 {
		return errors.New("no row has such a name")
	}
	scratch, err := os.MkdirTemp("", "muster-quality-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	muster := filepath.Join(scratch, "muster")
	if err := execute(ctx, "go", "build", "-o", muster, "github.com/muster/muster/cmd/muster"); err != nil {
		return err
	}
	fmt.Fprintln(w, "| Data and settings | Metric | Median | Range | Target | Met | Reference |\n|---|---|---|---|---|---|---|")
	var failures []error
	for _, c := range checks {
		values, err := c.measure(ctx, muster, filepath.Join(scratch, "job"))
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
			if ctx.Err() != nil {
				break
			}
			continue
		}
		median, met := values[seeds/2], "yes"
		if !c.meets(median) {
			met, failures = "NO", append(failures, fmt.Errorf("%s misses its target", c.name))
		}
		fmt.Fprintf(w, "| %s | %s | %.4f | %.4f to %.4f | %.3f | %s | %s |\n",
			c.name, c.metric, median, values[0], values[seeds-1], c.target, met, c.reference)
	}
	return errors.Join(failures...)
}

// measure returns the metric for each seed, sorted.
func (c check) measure(ctx context.Context, muster, out string) ([]float64, error) {
	var values []float64
	for seed := 1; seed <= seeds; seed++ {
		if err := os.RemoveAll(out); err != nil {
			return nil, err
		}
		args := []string{"run", "--out", out, "--seed", strconv.Itoa(seed), "--train", c.train, "--test", c.test}
		if err := execute(ctx, muster, append(args, strings.Fields(c.flags)...)...); err != nil {
			return nil, err
		}
		status, err := job.ReadStatus(out)
		if err != nil {
			return nil, err
		}
		value, ok := status.Metrics[c.metric]
		if !ok {
			return nil, fmt.Errorf("the job reported no %s", c.metric)
		}
		values = append(values, value)
	}
	slices.Sort(values)
	return values, nil
}

func execute(ctx context.Context, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	_, err := exec.CommandContext(ctx, program, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	return err
}
