package meter

import (
	"math"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// ProcessorTime is what this process has used so far.
func ProcessorTime() time.Duration {
	var used syscall.Rusage
	// It fails only for bad arguments.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// Memory is a process's resident memory in MiB: now, at its peak, and the part that no file backs.
type Memory struct{ Resident, Peak, Anonymous float64 }

// MemoryOf returns a process's memory. The figures are NaN if the process has ended, or the system is not Linux.
func MemoryOf(pid int) Memory {
	status, err := statusOf(procfs.NewProc(pid))
	if err != nil || status.VmRSS == 0 {
		return Memory{math.NaN(), math.NaN(), math.NaN()}
	}
	const mib = 1 << 20
	return Memory{float64(status.VmRSS) / mib, float64(status.VmHWM) / mib, float64(status.RssAnon) / mib}
}

// LoopbackBytes counts all traffic on the loopback device so far. It is NaN except on Linux.
func LoopbackBytes() float64 {
	self, err := procfs.Self()
	if err != nil {
		return math.NaN()
	}
	devices, err := self.NetDev()
	if err != nil {
		return math.NaN()
	}
	return float64(devices["lo"].RxBytes)
}

// resident returns this process's resident bytes. Where there is no /proc, it returns what the Go runtime holds.
func resident() int64 {
	if status, err := statusOf(procfs.Self()); err == nil {
		return int64(status.VmRSS)
	}
	held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(held)
	return int64(held[0].Value.Uint64() - held[1].Value.Uint64())
}

func statusOf(process procfs.Proc, err error) (procfs.ProcStatus, error) {
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return process.NewStatus()
}
