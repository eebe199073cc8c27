package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/cmd/internal/bench"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/pb"
)

// With a folder in this variable, the program is muster, and each of its processes leaves a CPU profile there.
const profileVariable = "MUSTER_SCALE_PROFILES"

func profiledMuster(folder string) int {
	stop, err := bench.ProfileCPU(folder)
	if err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		return 1
	}
	defer stop()
	return cli.Execute(cli.Muster(), os.Args[1:])
}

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
