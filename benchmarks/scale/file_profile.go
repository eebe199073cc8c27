package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/pb"
)

// profileVariable names the folder in which each process of a muster built with the tag profiled leaves a CPU profile.
const profileVariable = "MUSTER_SCALE_PROFILES"

var workerActivities = []activity{
	{"parse", []string{"train.part.read"}},
	{"scan", []string{"train/internal/dataset."}},
	{"pull_push", []string{"internal/params/client.Do", "internal/params/client.(*link)", "grpc/internal/transport."}},
	{"compute", []string{"train.withStepper"}},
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
