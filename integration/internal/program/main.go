// Command program is the user's program that the integration tests run, in every role.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/job"
)

var (
	scenario = flag.String("scenario", "orders", "orders, passes, by-hand, scalar, lopsided, heavy, crash, hog or trainer")
	pieces   = flag.Int("pieces", 100, "the steps in an epoch")
	epochs   = flag.Int("epochs", 1, "the number of epochs")
	round    = flag.Int("round", 0, "the steps in a round of a pass")
	holdFrom = flag.Int("hold-from", -1, "hold the steps from this one on between their pushes")
	action   = flag.String("action", "", "what each step does between its pushes")
)

var scenarios = map[string]job.Program{
	"orders": takeOrders, "passes": passes, "by-hand": byHand, "scalar": scalar, "lopsided": lopsided, "crash": crash, "trainer": trainer,
	"hog": hog, "heavy": heavy,
}

func main() {
	if config, ok := job.Inherited(); ok && config.Role == os.Getenv(script.EarlyExitVariable) {
		fmt.Fprintln(os.Stderr, "the licence file is missing")
		os.Exit(script.EarlyExitCode)
	}
	config := job.Defaults()
	// Without the variable this is 0, which is the default.
	config.Cluster.Partitions, _ = strconv.Atoi(os.Getenv(script.PartitionsVariable))
	config.Main(func(ctx context.Context, c *coordinator.Coordinator) error {
		program, ok := scenarios[*scenario]
		if !ok {
			return fmt.Errorf("there is no scenario %q", *scenario)
		}
		return program(ctx, c)
	})
}
