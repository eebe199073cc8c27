// Daily compares a chain of warm starts with retraining from scratch, through the real muster binary and with default settings.
// It cuts MovieLens into days by time, with a rating of 4 or more as the label, and scores each day before training on it.
// It prints the mean AUC over the days and seeds, beside that of the first day's model, which is never refreshed.
// It exits 1 if the chain is no better than that, or on equal days trails retraining by more than 0.003.
//
//	go run ./benchmarks/quality/daily [-data DIR] [-seeds N] [-only TEXT]
package main

import (
	"context"
	"encoding/json"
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
	"github.com/muster/muster/benchmarks/internal/movielens"
	"github.com/muster/muster/job"
)

const (
	days       = 10
	smallDay   = 3000
	widestGap  = 0.003
	longestRun = 15 * time.Minute
)

// calendar is a row of the table.
type calendar struct {
	name string
	// ends returns where each day of so many rows ends.
	ends  func(rows int) []int
	flags []string
	// close says that the chain must stay near retraining.
	close bool
}

var calendars = []calendar{
	{"ten equal days", equalDays, nil, true},
	{"ten equal days, time ignored", equalDays, []string{"--ignore", "time"}, true},
	{"a large day and ten small ones", smallDays, nil, false},
	{"a large day and ten small ones, time ignored", smallDays, []string{"--ignore", "time"}, false},
}

func equalDays(rows int) (ends []int) {
	for day := 1; day <= days; day++ {
		ends = append(ends, day*rows/days)
	}
	return ends
}

func smallDays(rows int) (ends []int) {
	for left := days; left >= 0; left-- {
		ends = append(ends, rows-left*smallDay)
	}
	return ends
}

func main() {
	data := flag.String("data", "../shared/data", "the folder of data sets")
	seeds := flag.Int("seeds", 3, "the number of seeds")
	only := flag.String("only", "", "run only the rows whose name has this text")
	flag.Parse()
	chosen := slices.DeleteFunc(calendars, func(c calendar) bool { return !strings.Contains(c.name, *only) })
	harness.Main("daily", func(ctx context.Context, scratch string) error { return run(ctx, scratch, *data, *seeds, chosen) })
}

func run(ctx context.Context, scratch, data string, seeds int, chosen []calendar) error {
	if len(chosen) == 0 || seeds < 1 {
		return errors.New("no row has such a name, or there is no seed")
	}
	rows, err := movielens.Liked(data)
	if err != nil {
		return err
	}
	muster, err := harness.Build(ctx, scratch, "")
	if err != nil {
		return err
	}
	fmt.Println("| Days | Warm starts | From scratch | Difference | Never refreshed | Met |\n|---|---|---|---|---|---|")
	var failures []error
	for _, c := range chosen {
		paths, err := writeDays(scratch, rows, c.ends(len(rows)))
		if err != nil {
			return err
		}
		var warm, cold, stale float64
		for seed := 1; seed <= seeds; seed++ {
			t := trial{muster, filepath.Join(scratch, "jobs"), paths, append([]string{"--seed", strconv.Itoa(seed)}, c.flags...)}
			chained, retrained, err := t.measure(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			unrefreshed, err := t.measureFirst(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			stale += unrefreshed / float64(seeds)
			warm += chained / float64(seeds)
			cold += retrained / float64(seeds)
		}
		met := "yes"
		if warm <= stale || c.close && cold-warm > widestGap {
			met = "NO"
			failures = append(failures, fmt.Errorf("%s misses its target", c.name))
		}
		fmt.Printf("| %s | %.4f | %.4f | %+.4f | %.4f | %s |\n", c.name, warm, cold, warm-cold, stale, met)
	}
	return errors.Join(failures...)
}

func writeDays(folder string, rows []string, ends []int) (paths []string, err error) {
	start := 0
	for day, end := range ends {
		text := []byte(movielens.Header + strings.Join(rows[start:end], ""))
		paths = append(paths, filepath.Join(folder, fmt.Sprintf("day%02d.csv", day)))
		if err := os.WriteFile(paths[day], text, 0o666); err != nil {
			return nil, err
		}
		start = end
	}
	return paths, nil
}

// trial is one seed of one calendar.
type trial struct {
	muster, folder string
	days, flags    []string
}

// measure returns the mean AUC on the next day of the chain's models, and of those trained on all the days so far.
func (t trial) measure(ctx context.Context) (chained, retrained float64, err error) {
	if err := os.RemoveAll(t.folder); err != nil {
		return 0, 0, err
	}
	scored := len(t.days) - 1
	var history []string
	var yesterday string
	for day := range scored {
		history = append(history, "--train", t.days[day])
		out := filepath.Join(t.folder, fmt.Sprint("cold", day))
		cold, err := t.train(ctx, out, day, history...)
		if err != nil {
			return 0, 0, err
		}
		// Both ways begin with the same model.
		warm := cold
		if day > 0 {
			out = filepath.Join(t.folder, fmt.Sprint("warm", day))
			if warm, err = t.train(ctx, out, day, "--train", t.days[day], "--init-from", yesterday); err != nil {
				return 0, 0, err
			}
		}
		yesterday = out
		chained += warm / float64(scored)
		retrained += cold / float64(scored)
	}
	return chained, retrained, nil
}

// measureFirst returns the mean AUC, over the later days, of the first day's model that measure has left.
func (t trial) measureFirst(ctx context.Context) (auc float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	for _, day := range t.days[1:] {
		text, err := harness.Output(harness.Command(ctx, t.muster, "eval", filepath.Join(t.folder, "cold0"), day, "--json"))
		if err != nil {
			return 0, err
		}
		var result struct{ Metrics map[string]float64 }
		if err := json.Unmarshal([]byte(text), &result); err != nil {
			return 0, err
		}
		auc += result.Metrics["auc"] / float64(len(t.days)-1)
	}
	return auc, nil
}

// train runs a day's job, and returns its AUC on the day after.
func (t trial) train(ctx context.Context, out string, day int, flags ...string) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	args := slices.Concat([]string{"run", "--out", out, "--label", "label", "--test", t.days[day+1]}, t.flags, flags)
	if _, err := harness.Output(harness.Command(ctx, t.muster, args...)); err != nil {
		return 0, err
	}
	status, err := job.ReadStatus(out)
	if err != nil {
		return 0, err
	}
	auc, reported := status.Metrics["auc"]
	if !reported {
		return 0, errors.New("the job reported no AUC")
	}
	return auc, nil
}
