package dataset

import (
	"context"
	"runtime"
	"sync"

	"github.com/muster/muster/train/internal/feature"
)

// Scanner leads a scan. It lists the work as tasks and merges their results in order, and reads no rows itself. The tasks depend on the
// data alone, so the outcome is the same wherever they run. The zero value runs them on this machine, and remembers nothing.
type Scanner struct {
	// Gather runs tasks with an [Executor] of the setup, and gives merge each result in order. Merge may call it again.
	Gather func(ctx context.Context, setup *Setup, tasks []Task, merge func(task int, r Result) error) error
	// Save stores a journal from time to time, and when the context ends. Earlier is the last that an earlier run has stored.
	Save    func(context.Context, Journal) error
	Earlier Journal
	// Note gets a line about the progress of a long scan.
	Note func(line string)
	// Stream says that the data is the beginning of a stream, whose later rows an encoding must suit too.
	Stream bool

	// journal has the stages that this scanner has begun.
	journal Journal
	// learner is the one that gave the last encoding.
	learner *feature.Learner
	// sizes overrules the usual sizes in tests.
	sizes sizes
}

func (s *Scanner) gather(ctx context.Context, setup *Setup, tasks []Task, merge func(int, Result) error) error {
	if s.Gather != nil {
		return s.Gather(ctx, setup, tasks, merge)
	}
	return gatherHere(ctx, setup, tasks, merge)
}

// gatherHere runs tasks on this machine, as many at a time as it has processors.
func gatherHere(ctx context.Context, setup *Setup, tasks []Task, merge func(int, Result) error) error {
	executor, err := NewExecutor(setup)
	if err != nil {
		return err
	}
	type outcome struct {
		result Result
		err    error
	}
	var (
		running sync.WaitGroup
		started []chan outcome
	)
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for due := range tasks {
		for len(started) < min(due+runtime.GOMAXPROCS(0), len(tasks)) {
			task, done := tasks[len(started)], make(chan outcome, 1)
			started = append(started, done)
			running.Go(func() {
				result, err := executor.Do(ctx, task)
				done <- outcome{result, err}
			})
		}
		o := <-started[due]
		if o.err != nil {
			return o.err
		}
		if err := merge(due, o.result); err != nil {
			return err
		}
	}
	return nil
}
