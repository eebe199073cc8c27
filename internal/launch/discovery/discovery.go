// Package discovery reads what a scheduler tells a process through its environment: its place in the job, and the restart code.
package discovery

import (
	"net"
	"strings"

	"github.com/muster/muster/internal/pb"
)

// Evaluator is the role of a TF_CONFIG task that Muster has no work for.
const Evaluator = "evaluator"

// Place is a process's role, its addresses, and the number of servers in its job.
type Place struct {
	Role, Listen, Join, Advertise string
	Servers                       int
}

// Environment looks a variable up, as os.Getenv does.
type Environment func(name string) string

// Complete fills in what the user has not given. Servers is replaced if the scheduler says how many there are.
func (p Place) Complete(env Environment) (Place, error) {
	if p.follows() && p.Join != "" {
		return p, nil
	}
	if text := strings.TrimSpace(env("TF_CONFIG")); text != "" && text != "{}" {
		return p.fromTFConfig(text)
	}
	return p.fromSlurm(env)
}

func (p Place) follows() bool { return p.Role == pb.RoleWorker || p.Role == pb.RoleServer }

// listenerFor gives what to listen on so as to be reached at addr. A scheduler's
// name for a host may resolve only later, or to an address that the host does not have.
func listenerFor(addr string) string {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return addr
	}
	return net.JoinHostPort("", port)
}
