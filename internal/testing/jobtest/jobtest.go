// Package jobtest helps tests that run a job in their own process.
package jobtest

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
)

// patience only bounds a test that would otherwise hang.
const patience = 3 * time.Minute

// Main runs a package's tests, and fails if they leave a goroutine behind.
func Main(m *testing.M) {
	// memberlist's Shutdown does not end a probe, which waits out its own timer of some seconds.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

// Config returns a small cluster in a folder of the test's own.
func Config(t *testing.T, workers, servers int) job.Config {
	config := job.Defaults()
	config.Out = t.TempDir()
	config.Cluster.Workers, config.Cluster.Servers, config.Cluster.Slots = workers, servers, 1
	return config
}

// Run runs a program once all its workers have joined. The program may end the test with t.Fatal.
func Run(t *testing.T, config job.Config, program func(ctx context.Context, c *coordinator.Coordinator)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err := job.InProcess(ctx, config, func(ctx context.Context, c *coordinator.Coordinator) error {
		Eventually(t, "the workers have joined", func() bool { return c.Workers() == config.Cluster.Workers })
		program(ctx, c)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Check panics on an error, which the job reports with its stack.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Eventually waits for a condition.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
