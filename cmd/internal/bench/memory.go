package bench

import (
	"math"
	"os"
	"strconv"

	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/job"
)

// memoryOf returns the MiB that each node, and their supervisor, has resident.
func memoryOf(nodes []job.Node) map[string]map[string]any {
	supervisor := os.Getpid()
	memory, seen := map[string]map[string]any{}, map[string]int{}
	for _, node := range nodes {
		name := node.Role
		if name != "coordinator" {
			name += strconv.Itoa(seen[node.Role])
			seen[node.Role]++
		} else if node.PID == os.Getpid() {
			supervisor = os.Getppid()
		}
		memory[name] = residentMiB(node.PID).printable()
	}
	memory["supervisor"] = residentMiB(supervisor).printable()
	return memory
}

// sharedStreams returns how many of the servers' streams really have shared memory, whatever --transport asked for.
func sharedStreams(nodes []job.Node) (streams int) {
	for _, node := range nodes {
		if node.Role == "ps" {
			streams += shm.Mapped(node.PID)
		}
	}
	return streams
}

func residentMiB(pid int) figures {
	memory := meter.MemoryOf(pid)
	round := func(mib float64) float64 { return math.Round(mib*10) / 10 }
	return figures{"rss": round(memory.Resident), "peak": round(memory.Peak), "anon": round(memory.Anonymous)}
}
