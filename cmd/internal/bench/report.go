package bench

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/job"
)

// figures are named results. One that has no value is NaN, and is printed as null.
type figures map[string]float64

// printable keeps five significant digits, or all the digits before the point if there are more.
func (f figures) printable() map[string]any {
	fields := map[string]any{}
	for name, value := range f {
		switch {
		case math.IsNaN(value) || math.IsInf(value, 0):
			fields[name] = nil
		case value == 0:
			fields[name] = 0
		default:
			scale := math.Pow(10, max(4-math.Floor(math.Log10(math.Abs(value))), 0))
			fields[name] = math.Round(value*scale) / scale
		}
	}
	return fields
}

// percentile interpolates between the two nearest samples. It is NaN if any sample is.
func percentile(samples []float64, percent float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	if math.IsNaN(sorted[0]) {
		return math.NaN()
	}
	place := percent / 100 * float64(len(sorted)-1)
	below, above := math.Floor(place), math.Ceil(place)
	return sorted[int(below)] + (place-below)*(sorted[int(above)]-sorted[int(below)])
}

// report makes the timed runs of the job in a folder, and prints them with their medians.
func (o options) report(ctx context.Context, folder string, run timedRun) error {
	line, err := o.repeat(run)
	if err != nil {
		return err
	}
	status, err := o.awaitWhole(ctx, folder)
	if err != nil {
		return err
	}
	line["memory_mib"], line["shared_memory_streams"] = memoryOf(status.Nodes), sharedStreams(status.Nodes)
	return json.NewEncoder(os.Stdout).Encode(line)
}

// repeat makes the timed runs, and returns the line that has them and their medians.
func (o options) repeat(run timedRun) (map[string]any, error) {
	var runs []map[string]any
	columns := map[string][]float64{}
	for range o.Repeats {
		result, err := run()
		if err != nil {
			return nil, err
		}
		runs = append(runs, result.printable())
		for name, value := range result {
			columns[name] = append(columns[name], value)
		}
	}
	medians := figures{}
	for name, column := range columns {
		medians[name] = percentile(column, 50)
	}
	line := medians.printable()
	line["workload"], line["flags"], line["runs"] = o.Workload, o, runs
	return line, nil
}

// awaitWhole returns a status that lists every node.
func (o options) awaitWhole(ctx context.Context, folder string) (status job.Status, err error) {
	err = await(ctx, "a status with every node", 10*time.Millisecond, func() bool {
		// A status that cannot be read has no nodes.
		status, _ = job.ReadStatus(folder)
		return status.State == "running" && len(status.Nodes) == 1+o.Workers+o.Servers
	})
	return status, err
}
