//go:build linux

package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// transport is a way for payloads to travel in a local cluster.
type transport struct {
	name  string
	flags []string
	// carries reports whether the kernel shows a worker to use it.
	carries func(worker int, status job.Status) bool
}

var (
	overSharedMemory = transport{"shared memory", nil, func(worker int, _ job.Status) bool { return writesArena(worker) }}
	overTCP          = transport{"TCP", []string{"--sockets=tcp", "--shared-memory=never"}, reachesServerByTCP}
	transports       = []transport{overSharedMemory, overTCP}
)

var touchedArena = regexp.MustCompile(script.ArenaName + `.*\n(?:.*\n)*?Rss: +(\d+)`)

func hasArena(pid int) bool {
	return strings.Contains(testkit.ReadText(procPath(pid)+"/maps"), script.ArenaName)
}

// writesArena reports whether a worker has touched any page of an arena, which only a payload makes it do.
func writesArena(worker int) bool {
	arenas := touchedArena.FindAllStringSubmatch(testkit.ReadText(procPath(worker)+"/smaps"), -1)
	return slices.ContainsFunc(arenas, func(arena []string) bool { return arena[1] != "0" })
}

func reachesServerByTCP(worker int, status job.Status) bool {
	return slices.ContainsFunc(connectionsOf(worker), func(c connection) bool {
		return slices.ContainsFunc(status.Nodes, func(n job.Node) bool { return n.Role == roleServer && n.Addr == c.remote })
	})
}

// connection is one end of a TCP connection over IPv4.
type connection struct {
	remote string
	// unread is the bytes that have arrived, and that the process has not taken.
	unread uint64
}

// connectionsOf returns nothing for a process that has gone.
func connectionsOf(pid int) (connections []connection) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	open, _ := p.FileDescriptorTargets()
	sockets, _ := testkit.Must(procfs.NewDefaultFS()).NetTCP() //nolint:staticcheck // Its successor would be a new dependency.
	for _, s := range sockets {
		if slices.Contains(open, fmt.Sprintf("socket:[%d]", s.Inode)) {
			connections = append(connections, connection{fmt.Sprintf("%s:%d", s.RemAddr, s.RemPort), s.RxQueue})
		}
	}
	return connections
}
