package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/muster/muster/internal/pb"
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

// profileVariable names the folder in which each process of a muster built with the tag profiled leaves a CPU profile.
const profileVariable = "MUSTER_SCALE_PROFILES"

var workerActivities = []activity{
	{"parse", []string{"dataset.(*decoder)", "dataset.(*Packed)", "train.piece.read"}},
	{"scan", []string{"train/internal/dataset."}},
	{"pull_push", []string{"internal/params/client.Do", "internal/params/client.(*link)", "grpc/internal/transport."}},
	{"compute", []string{"train.withEngine"}},
}

// trainingCPU sums a folder of profiles: a worker's by what it did, and the others' by their role.
func trainingCPU(folder string) (map[string]figure, error) {
	paths, err := filepath.Glob(filepath.Join(folder, "*.pprof"))
	if err != nil {
		return nil, err
	}
	spent := map[string]figure{}
	for _, path := range paths {
		role, _, _ := strings.Cut(filepath.Base(path), "-")
		var activities []activity
		if role == pb.RoleWorker {
			role, activities = "worker_other", workerActivities
		}
		in, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		err = apportion(in, activities, role, spent)
		in.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return spent, nil
}
