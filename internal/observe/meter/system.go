package meter

import (
	"fmt"
	"math"
	"os"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"
)

// ProcessorTime is what this process has used so far.
func ProcessorTime() time.Duration {
	var used syscall.Rusage
	// It fails only for bad arguments.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// MemoryMiB reads a line of a process's status, such as VmRSS. It is NaN except on Linux.
func MemoryMiB(pid int, label string) float64 {
	return numberIn(fmt.Sprintf("/proc/%d/status", pid), label) / 1024
}

// LoopbackBytes counts all traffic on the loopback device so far. It is NaN except on Linux.
func LoopbackBytes() float64 { return numberIn("/proc/net/dev", "lo") }

// resident asks Linux, or else goes by what the runtime holds.
func resident() int64 {
	if kib := numberIn("/proc/self/status", "VmRSS"); !math.IsNaN(kib) {
		return int64(kib) << 10
	}
	held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(held)
	return int64(held[0].Value.Uint64() - held[1].Value.Uint64())
}

// numberIn returns the first number after "label:" in a file, or NaN.
func numberIn(path, label string) float64 {
	// A file that cannot be read has no such line.
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, rest, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == label {
			var number float64
			if _, err := fmt.Sscan(rest, &number); err == nil {
				return number
			}
		}
	}
	return math.NaN()
}
