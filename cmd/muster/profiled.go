//go:build profiled

package main

import (
	"fmt"
	"os"

	"github.com/muster/muster/cmd/internal/bench"
)

// In a build with the tag profiled, which benchmarks/scale makes, every process
// leaves a CPU profile in the folder that MUSTER_SCALE_PROFILES names.
func init() {
	unprofiled := run
	run = func() int {
		stop, err := bench.ProfileCPU(os.Getenv("MUSTER_SCALE_PROFILES"))
		if err != nil {
			fmt.Fprintln(os.Stderr, "muster: MUSTER_SCALE_PROFILES:", err)
			return 1
		}
		defer stop()
		return unprofiled()
	}
}
