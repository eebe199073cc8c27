package meter

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/muster/muster/internal/pb"
)

// usageEvery is the least time over which a load is taken.
const usageEvery = time.Second

// Usage returns the node's use of its machine, and reports whether that is newer than what the last call returned. It must not be changed.
func (m *Meter) Usage() (usage *pb.Usage, fresh bool) {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	elapsed := time.Since(epoch) - m.sampled
	if m.usage != nil && elapsed < usageEvery {
		return m.usage, false
	}
	busy := processorTime()
	m.usage = &pb.Usage{
		Cores: uint32(runtime.GOMAXPROCS(0)), MemoryBytes: resident(),
		ReadingNanos: m.Reading.Load(), PullingNanos: m.Pulling.Load(), ComputingNanos: m.Computing.Load(), PushingNanos: m.Pushing.Load(),
	}
	if elapsed >= usageEvery {
		m.usage.Load = float32(busy-m.busy) / float32(elapsed)
	}
	m.sampled, m.busy = m.sampled+elapsed, busy
	return m.usage, true
}

func processorTime() time.Duration {
	var used syscall.Rusage
	// It fails only for bad arguments.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// resident asks Linux, or else goes by what the runtime holds.
func resident() int64 {
	var size, pages int64
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &size, &pages); err == nil {
		return pages * int64(os.Getpagesize())
	}
	held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(held)
	return int64(held[0].Value.Uint64() - held[1].Value.Uint64())
}
