package soak

import (
	"context"
	"io/fs"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

const kib, mib = 1 << 10, 1 << 20

// liveHeap collects twice, since a pool gives up its buffers only the second time.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// restingHeap is the least of several looks, since any one may catch a ping or a trim with a connection's buffers in hand.
func restingHeap() int64 {
	least := liveHeap()
	for range 8 {
		least = min(least, liveHeap())
	}
	return least
}

// status returns the job's status once it satisfies a condition.
func status(t *testing.T, config job.Config, what string, holds func(job.Status) bool) (s job.Status) {
	t.Helper()
	jobtest.Eventually(t, what, func() bool {
		var err error
		s, err = job.ReadStatus(config.Out)
		return err == nil && holds(s)
	})
	return s
}

// checkpointBytes takes a checkpoint and returns its size. With only a counter declared, what can grow there is the ledger.
func checkpointBytes(ctx context.Context, t *testing.T, config job.Config, c *coordinator.Coordinator) (size int64) {
	t.Helper()
	earlier := status(t, config, "there is a status", func(job.Status) bool { return true }).Checkpoint
	jobtest.Check(c.Checkpoint(ctx))
	name := status(t, config, "the status names the checkpoint", func(s job.Status) bool { return s.Checkpoint != earlier }).Checkpoint
	folder := filepath.Join(config.Out, "checkpoints", filepath.Base(name))
	jobtest.Check(filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += testkit.Must(entry.Info()).Size()
		}
		return err
	}))
	return size
}

func wantLevel(t *testing.T, what string, before, after, slack int64) {
	t.Helper()
	t.Logf("%s: from %d to %d", what, before, after)
	if after > before+slack {
		t.Errorf("%s grew by %d, and may grow by %d", what, after-before, slack)
	}
}

func wantCount(ctx context.Context, t *testing.T, counter ps.Counter, want int) {
	t.Helper()
	if got := testkit.Must(counter.Value(ctx)); got != int64(want) {
		t.Errorf("the counter is at %d, want %d", got, want)
	}
}
