package main

import (
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"
	"time"
)

// cpuTime is what this process has used so far.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	// It fails only for a wrong argument.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// memoryMiB reads a line of a process's status, such as VmRSS. Without one the figure has no value.
func memoryMiB(pid int, label string) figure {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+label+":")
	kib := math.NaN()
	_, _ = fmt.Sscan(rest, &kib)
	return figure(kib / 1024)
}
