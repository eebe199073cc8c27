package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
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
	longestRun = 15 * time.Minute
	// A job that follows from the start judges its columns by a first file of this many rows, before any other has come.
	firstFile = 2000
)

// trial is one seed of one way to start on a set.
type trial struct {
	set
	muster string
	// warm says that a batch job trains on the earlier rows. Otherwise they are part of the stream.
	warm bool
	seed int
}

func (t trial) title() string {
	if t.warm {
		return t.name + ", from a batch model"
	}
	return t.name + ", from the start"
}

// measure returns the AUC for each of the chunks.
func (t trial) measure(ctx context.Context, scratch string) (aucs []float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	folder, err := os.MkdirTemp(scratch, "trial")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	flags := []string{"--label", "label", "--seed", strconv.Itoa(t.seed)}
	if t.warm {
		earlier, out := filepath.Join(folder, "earlier.csv"), filepath.Join(folder, "batch")
		if err := t.write(earlier, 0, len(t.lines)-scoredRows); err != nil {
			return nil, err
		}
		batch := harness.Command(ctx, t.muster, append([]string{"run", "--train", earlier, "--out", out}, flags...)...)
		if _, err := harness.Output(batch); err != nil {
			return nil, err
		}
		flags = append(flags, "--init-from", out)
	}
	for _, chunk := range chunks {
		scores, err := t.follow(ctx, filepath.Join(folder, strconv.Itoa(chunk)), chunk, flags)
		if err != nil {
			return nil, err
		}
		aucs = append(aucs, auc(t.lines[len(t.lines)-scoredRows:], scores))
	}
	return aucs, nil
}

func (t trial) write(path string, first, end int) error {
	return os.WriteFile(path, []byte(t.header+strings.Join(t.lines[first:end], "")), 0o666)
}

// follower is a running job, and the folder that it follows.
type follower struct {
	trial
	logs, out, next string
	// fed counts the rows that it has been given.
	fed int
}

// follow runs a job, and returns a score for each of the scored rows.
func (t trial) follow(ctx context.Context, folder string, chunk int, flags []string) ([]float64, error) {
	f := follower{trial: t, logs: filepath.Join(folder, "logs"), out: filepath.Join(folder, "job"), next: filepath.Join(folder, "next.csv")}
	if err := os.MkdirAll(f.logs, 0o777); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Versions come sooner than by default, which only shortens the wait for them.
	args := append([]string{"run", "--follow", "--train", f.logs, "--out", f.out, "--set", "publish.every=200ms"}, flags...)
	command := harness.Command(ctx, t.muster, args...)
	var log bytes.Buffer
	command.Stdout, command.Stderr = &log, &log
	if err := command.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		// The job ends only by a failure, which its log explains, or by the cancellation.
		_ = command.Wait()
		cancel()
		close(ended)
	}()
	scores, err := f.scoreAndFeed(ctx, chunk)
	cancel()
	<-ended
	if err != nil {
		return nil, fmt.Errorf("%w; the job said: %s", err, harness.Tail(log.Bytes()))
	}
	return scores, nil
}

func (f *follower) scoreAndFeed(ctx context.Context, chunk int) (scores []float64, err error) {
	first := len(f.lines) - scoredRows
	if !f.warm {
		for _, part := range [][2]int{{0, firstFile}, {firstFile, first}} {
			if err := f.write(f.next, part[0], part[1]); err != nil {
				return nil, err
			}
			if err := f.feed(ctx, part[1]-part[0]); err != nil {
				return nil, err
			}
		}
	}
	if err := f.awaitVersion(ctx); err != nil {
		return nil, err
	}
	for ; first < len(f.lines); first += chunk {
		if err := f.write(f.next, first, first+chunk); err != nil {
			return nil, err
		}
		more, err := f.predict(ctx)
		if err != nil {
			return nil, err
		}
		if len(more) != chunk {
			return nil, fmt.Errorf("%d rows got %d scores", chunk, len(more))
		}
		scores = append(scores, more...)
		if err := f.feed(ctx, chunk); err != nil {
			return nil, err
		}
	}
	return scores, nil
}

// feed moves the next file into the followed folder, and waits for a version that has its rows.
func (f *follower) feed(ctx context.Context, rows int) error {
	f.fed += rows
	if err := os.Rename(f.next, filepath.Join(f.logs, fmt.Sprintf("%07d.csv", f.fed))); err != nil {
		return err
	}
	return f.awaitVersion(ctx)
}

// awaitVersion waits until a version has learned from just the rows that the job was given.
func (f *follower) awaitVersion(ctx context.Context) error {
	for {
		// There is no status until the job has started.
		status, err := job.ReadStatus(f.out)
		if err == nil && status.Following != nil && status.Following.Published != nil {
			if status.Following.Published.Examples == int64(f.fed) {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return errors.New("no version has all the rows")
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// predict scores the next file with the latest version.
func (f *follower) predict(ctx context.Context) (scores []float64, err error) {
	text, err := harness.Output(harness.Command(ctx, f.muster, "predict", f.out, f.next))
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(records) == 0 || !slices.Contains(records[0], "probability") {
		return nil, errors.Join(errors.New("muster predict gave no probabilities"), err)
	}
	column := slices.Index(records[0], "probability")
	for _, record := range records[1:] {
		score, err := strconv.ParseFloat(record[column], 64)
		if err != nil {
			return nil, err
		}
		scores = append(scores, score)
	}
	return scores, nil
}

// auc is the share of the pairs of a positive and a negative line in which the positive one scores higher. A tie counts as half.
func auc(lines []string, scores []float64) float64 {
	var positives, negatives []float64
	for i, line := range lines {
		if strings.HasPrefix(line, "1,") {
			positives = append(positives, scores[i])
		} else {
			negatives = append(negatives, scores[i])
		}
	}
	slices.Sort(negatives)
	var wins float64
	for _, score := range positives {
		below, _ := slices.BinarySearch(negatives, score)
		upTo, _ := slices.BinarySearch(negatives, math.Nextafter(score, math.Inf(1)))
		wins += float64(below+upTo) / 2
	}
	return wins / float64(len(positives)) / float64(len(negatives))
}
