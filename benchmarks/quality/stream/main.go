// Stream measures what a model gains by following a stream, through the real muster binary and with default settings for training.
// It feeds a job the last 30,000 rows of a set in chunks, and scores each chunk with the version that was published before it.
// It prints the AUC of all those scores, beside that of a model that is frozen before the first chunk.
// It exits 1 unless the AUC rises as the chunks shrink, and with the smallest beats the frozen model's by 0.05.
//
//	go run ./benchmarks/quality/stream [-data DIR] [-seeds N] [-only TEXT]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/benchmarks/internal/harness"
	"github.com/muster/muster/benchmarks/internal/movielens"
)

const (
	scoredRows = 30_000
	leastGain  = 0.05
)

// chunks are the rows between two refreshes. A model that gets all in one chunk is frozen.
var chunks = []int{scoredRows, 10_000, 2000, 500}

// set is a log of events whose lines begin with the label.
type set struct {
	name, header string
	lines        []string
}

func main() {
	data := flag.String("data", "../shared/data", "the folder of data sets")
	seeds := flag.Int("seeds", 3, "the number of seeds")
	only := flag.String("only", "", "run only the rows whose name has this text")
	flag.Parse()
	harness.Main("stream", func(ctx context.Context, scratch string) error { return run(ctx, scratch, *data, *seeds, *only) })
}

func run(ctx context.Context, scratch, data string, seeds int, only string) error {
	liked, err := movielens.Liked(data)
	if err != nil {
		return err
	}
	muster, err := harness.Build(ctx, scratch, "")
	if err != nil {
		return err
	}
	var trials []trial
	for _, s := range []set{{"MovieLens", movielens.Header, liked}, news()} {
		trials = append(trials, trial{set: s, muster: muster, warm: true}, trial{set: s, muster: muster})
	}
	trials = slices.DeleteFunc(trials, func(t trial) bool { return !strings.Contains(t.title(), only) })
	if len(trials) == 0 || seeds < 1 {
		return errors.New("no row has such a name, or there is no seed")
	}
	fmt.Println("| Data and start | Frozen | Every 10,000 | Every 2,000 | Every 500 | Met |\n|---|---|---|---|---|---|")
	var failures []error
	for _, t := range trials {
		means := make([]float64, len(chunks))
		for t.seed = 1; t.seed <= seeds; t.seed++ {
			aucs, err := t.measure(ctx, scratch)
			if err != nil {
				return fmt.Errorf("%s: %w", t.title(), err)
			}
			for i, auc := range aucs {
				means[i] += auc / float64(seeds)
			}
		}
		met := "yes"
		if !slices.IsSorted(means) || means[len(means)-1] < means[0]+leastGain {
			met = "NO"
			failures = append(failures, fmt.Errorf("%s misses its target", t.title()))
		}
		fmt.Printf("| %s | %.4f | %.4f | %.4f | %.4f | %s |\n", t.title(), means[0], means[1], means[2], means[3], met)
	}
	return errors.Join(failures...)
}
