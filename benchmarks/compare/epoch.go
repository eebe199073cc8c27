package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/muster/muster/benchmarks/internal/harness"
)

const (
	trainSeconds   = "train_s"
	predictSeconds = "predict_s"
	testAUC        = "test_auc"
)

// epoch trains for one epoch, and then predicts the same rows into a file. Scoring the test rows is not timed.
func (c comparison) epoch(muster string, model []string) launcher {
	return func(ctx context.Context, seed int) (result figures, err error) {
		out, rows := filepath.Join(c.scratch, "job"), filepath.Join(c.clicks, "train.csv")
		defer os.RemoveAll(out)
		result = figures{}
		train := append(
			[]string{"run", "--train", rows, "--label", "label", "--epochs", "1", "--seed", strconv.Itoa(seed), "--out", out},
			model...)
		if result[trainSeconds], err = c.timed(ctx, muster, train...); err != nil {
			return nil, err
		}
		if result[predictSeconds], err = c.timed(ctx, muster, "predict", out, rows); err != nil {
			return nil, err
		}
		printed, err := harness.Output(harness.Command(ctx, muster, "eval", out, filepath.Join(c.clicks, "test.csv"), "--json"))
		if err != nil {
			return nil, err
		}
		var scores struct{ Metrics struct{ AUC float64 } }
		err = json.Unmarshal([]byte(printed), &scores)
		result[testAUC] = scores.Metrics.AUC
		fmt.Fprintln(c.progress, result)
		return result, err
	}
}

// timed returns the seconds that a command takes, with a file as its output.
func (c comparison) timed(ctx context.Context, program string, args ...string) (float64, error) {
	output, err := os.Create(filepath.Join(c.scratch, "output"))
	if err != nil {
		return 0, err
	}
	command := harness.Command(ctx, program, args...)
	command.Stdout, command.Stderr = output, c.progress
	fmt.Fprintln(c.progress, command)
	start := time.Now()
	if err = command.Run(); err != nil {
		err = fmt.Errorf("%s: %w", command, err)
	}
	seconds := time.Since(start).Seconds()
	return seconds, errors.Join(err, output.Close())
}
