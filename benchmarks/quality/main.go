// Quality trains with default settings on public data, through the real muster binary,
// and prints each median of three seeds beside its target. It exits 1 if one is missed.
//
//	go run ./benchmarks/quality [-data DIR] [-images DIR] [-tables DIR] [-only TEXT]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/benchmarks/internal/harness"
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
	tables := flag.String("tables", "", "keep the derived and generated tables in this folder, as for a peer")
	flag.Parse()
	harness.Main("quality", func(ctx context.Context, scratch string) error {
		folder := cmp.Or(*tables, filepath.Join(scratch, "tables"))
		best, err := makeTables(ctx, *data, folder)
		if err != nil {
			return err
		}
		all := slices.Concat(checks(*data, *images), recommenderChecks(folder, best))
		return run(ctx, scratch, slices.DeleteFunc(all, func(c check) bool { return !strings.Contains(c.name, *only) }), best)
	})
}

func run(ctx context.Context, scratch string, checks []check, best float64) error {
	if len(checks) == 0 {
		return errors.New("no row has such a name")
	}
	muster, err := harness.Build(ctx, scratch, "")
	if err != nil {
		return err
	}
	fmt.Println("| Data and settings | Metric | Median | Range | Target | Met | Reference |\n|---|---|---|---|---|---|---|")
	var failures []error
	medians := map[string]float64{}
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
		medians[c.name] = median
		c.target = cmp.Or(relativeTargets(medians, best)[c.name], c.target)
		if !c.meets(median) {
			met, failures = "NO", append(failures, fmt.Errorf("%s misses its target", c.name))
		}
		fmt.Printf("| %s | %s | %.4f | %.4f to %.4f | %.3f | %s | %s |\n",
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
		for word := range strings.FieldsSeq(c.flags) {
			args = append(args, strings.ReplaceAll(word, "~", " "))
		}
		if err := execute(ctx, muster, args...); err != nil {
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
	_, err := harness.Output(harness.Command(ctx, program, args...))
	return err
}
