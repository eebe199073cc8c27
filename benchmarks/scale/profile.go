package main

import (
	"io"
	"strings"
	"time"

	"github.com/google/pprof/profile"
)

// activity names the CPU time spent below any function whose name holds one of its marks.
type activity struct {
	name  string
	marks []string
}

var collecting = activity{"gc", []string{"runtime.gcBgMarkWorker", "runtime.bgsweep"}}

// apportion adds each sample of a CPU profile to the first activity that it fits, or else to rest.
func apportion(from io.Reader, activities []activity, rest string, into map[string]figure) error {
	p, err := profile.Parse(from)
	if err != nil {
		return err
	}
	for _, sample := range p.Sample {
		into[activityOf(sample, activities, rest)] += seconds(time.Duration(sample.Value[1]))
	}
	return nil
}

func activityOf(sample *profile.Sample, activities []activity, rest string) string {
	var stack strings.Builder
	for _, location := range sample.Location {
		for _, line := range location.Line {
			stack.WriteString(line.Function.Name + "\n")
		}
	}
	for _, a := range activities {
		for _, mark := range a.marks {
			if strings.Contains(stack.String(), mark) {
				return a.name
			}
		}
	}
	return rest
}
