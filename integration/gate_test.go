//go:build linux

package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
)

// gates holds the program's visitors until the test lets them go.
type gates struct {
	test     *testing.T
	listener net.Listener
	serving  sync.WaitGroup

	mu sync.Mutex
	// visits are in the order of their arrival.
	visits []*visit
	opened map[script.Gate]bool
}

type visit struct {
	script.Visit
	conn  net.Conn
	taken bool
}

// release fails only if the visitor has gone.
func (v *visit) release() { _, _ = v.conn.Write([]byte{1}) }

func openGates(t *testing.T, socket string) *gates {
	t.Helper()
	listener, err := net.Listen("unix", socket)
	testkit.NoError(t, err)
	g := &gates{test: t, listener: listener, opened: map[script.Gate]bool{}}
	g.serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			g.serving.Go(func() { g.admit(conn) })
		}
	})
	return g
}

func (g *gates) admit(conn net.Conn) {
	v := &visit{conn: conn}
	line, _ := bufio.NewReader(conn).ReadBytes('\n')
	if json.Unmarshal(line, &v.Visit) != nil {
		conn.Close()
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.visits = append(g.visits, v)
	if g.opened[v.Gate] {
		v.release()
		conn.Close()
	}
}

// close is for when every visitor has ended.
func (g *gates) close() {
	g.listener.Close()
	g.serving.Wait()
	for _, v := range g.visits {
		v.conn.Close()
	}
}

// open lets everyone through a gate, from now on.
func (g *gates) open(gate script.Gate) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened[gate] = true
	for _, v := range g.visits {
		if v.Gate == gate {
			v.release()
		}
	}
}

// nextWhere waits for a visit that matches and has not been returned before.
func (g *gates) nextWhere(gate script.Gate, matches func(script.Visit) bool) (found *visit) {
	g.test.Helper()
	await(g.test, fmt.Sprintf("a visit to the gate %q", gate), func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		if i := slices.IndexFunc(g.visits, func(v *visit) bool { return v.Gate == gate && !v.taken && matches(v.Visit) }); i >= 0 {
			found = g.visits[i]
			found.taken = true
		}
		return found != nil
	})
	return found
}

func (g *gates) next(gate script.Gate) *visit {
	g.test.Helper()
	return g.nextWhere(gate, func(script.Visit) bool { return true })
}

func (g *gates) nextFrom(gate script.Gate, pid int) *visit {
	g.test.Helper()
	return g.nextWhere(gate, func(v script.Visit) bool { return v.PID == pid })
}

func (g *gates) nextN(gate script.Gate, n int) (visits []*visit) {
	g.test.Helper()
	for range n {
		visits = append(visits, g.next(gate))
	}
	return visits
}

// visitsTo lists all visits to a gate so far.
func (g *gates) visitsTo(gate script.Gate) (visits []script.Visit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, v := range g.visits {
		if v.Gate == gate {
			visits = append(visits, v.Visit)
		}
	}
	return visits
}
