package bench

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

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

func residentMiB(pid int) figures {
	// Without the file, the figures have no value.
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	mib := func(label string) float64 { return math.Round(numberAfter(label, text)/1024*10) / 10 }
	return figures{"rss": mib("VmRSS"), "peak": mib("VmHWM"), "anon": mib("RssAnon")}
}

func loopbackBytes() float64 {
	text, _ := os.ReadFile("/proc/net/dev")
	return numberAfter("lo", text)
}

// numberAfter returns the first number on the line with a label, or NaN.
func numberAfter(label string, text []byte) float64 {
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, ":")
		var number float64
		if strings.TrimSpace(name) != label {
			continue
		}
		if _, err := fmt.Sscan(rest, &number); err == nil {
			return number
		}
	}
	return math.NaN()
}
