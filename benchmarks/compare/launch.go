package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/muster/muster/benchmarks/internal/harness"
)

const (
	// The peer's first launch may have to install TensorFlow.
	launchLimit = 30 * time.Minute
	// largestProcess is derived from a line's memory_mib.
	largestProcess = "largest_rss_mib"
)

// figures are one launch's numbers. Those that were null are absent.
type figures map[string]float64

// round holds the figures of each side, by its name.
type round map[string]figures

// measure returns the rounds that were completed, also with an error.
func (c comparison) measure(ctx context.Context, sides []side) (rounds []round, err error) {
	sides = slices.Clone(sides)
	for number := range c.rounds {
		r := round{}
		for _, s := range sides {
			bounded, cancel := context.WithTimeout(ctx, launchLimit)
			// The peers draw new data at each launch too.
			r[s.name], err = s.launch(bounded, number+1)
			cancel()
			if err != nil {
				return rounds, err
			}
		}
		rounds = append(rounds, r)
		slices.Reverse(sides)
	}
	return rounds, nil
}

// figuresOf runs a command that prints one JSON line. It prints the whole line as progress, since the table has only some figures.
func (c comparison) figuresOf(command *exec.Cmd) (figures, error) {
	fmt.Fprintln(c.progress, command)
	line, err := harness.Output(command)
	if err != nil {
		return nil, err
	}
	fmt.Fprint(c.progress, line)
	result, err := parse([]byte(line))
	if err != nil {
		return nil, fmt.Errorf("%s printed no JSON line: %w", command, err)
	}
	return result, nil
}

func parse(line []byte) (figures, error) {
	var fields map[string]any
	if err := json.Unmarshal(line, &fields); err != nil {
		return nil, err
	}
	result := figures{}
	for key, field := range fields {
		if number, ok := field.(float64); ok {
			result[key] = number
		}
	}
	var usage struct {
		Processes map[string]struct{ RSS *float64 } `json:"memory_mib"`
	}
	if err := json.Unmarshal(line, &usage); err != nil {
		return nil, err
	}
	for _, process := range usage.Processes {
		if process.RSS != nil {
			result[largestProcess] = max(result[largestProcess], *process.RSS)
		}
	}
	return result, nil
}
