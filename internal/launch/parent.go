package launch

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/pb"
)

// A supervisor gives each child its inheritance in this variable, and these files.
const childVariable = "MUSTER_SUPERVISED_CONFIG"

const (
	// The lifeline is never written to. It ends when the supervisor does, however that ends.
	lifelineFD = 3 + iota
	reportsFD
	secretFD
	// Only the coordinator gets the rest. The supervisor keeps the ports, so that they outlast restarts.
	listenerFD
	consoleFD
	dashboardFD
	nearbyFD
)

// report is a line that a child sends to its supervisor. Unlike the status file, it gets through when the disk is full.
type report struct {
	Joined  bool     `json:",omitempty"`
	Failure *Failure `json:",omitempty"`
	Status  *Status  `json:",omitempty"`
	Mark    uint64   `json:",omitempty"`
	Stage   stage    `json:",omitempty"`
	// Proof is a coordinator's, once it has claimed its generation.
	Proof *records.Proof `json:",omitempty"`
}

// inheritance is what a supervisor tells a child.
type inheritance struct {
	Config Config
	// Sockets is the folder of the cluster's Unix sockets, if it has them.
	Sockets string
	// Proof is what the folder must hold, and Earlier the state in which the last run or coordinator left the job.
	Proof   records.Proof
	Earlier string
}

func (s *supervisor) inheritanceFor(config Config) inheritance {
	given := inheritance{Config: config, Sockets: s.network.Sockets, Proof: s.owned.Proof(), Earlier: s.earlier.State}
	if s.stage == jobChanged {
		given.Earlier = stateRestarting
	}
	return given
}

// parent is a child's side of its supervisor.
type parent struct {
	inheritance
	secret           []byte
	reports, console *os.File
}

// Inherited reports whether this process is a node of a local cluster, and if so
// returns the Config to give to [Run]. A worker or a server needs nothing else.
func Inherited() (Config, bool) {
	if p := inherit(); p != nil {
		return p.Config, true
	}
	return Config{}, false
}

var inherit = sync.OnceValue(func() *parent {
	p := &parent{}
	if json.Unmarshal([]byte(os.Getenv(childVariable)), &p.inheritance) != nil {
		return nil
	}
	// Neither is for the processes that this one starts.
	_ = os.Unsetenv(childVariable)
	keep := func(fd int, name string) *os.File {
		syscall.CloseOnExec(fd)
		return os.NewFile(uintptr(fd), name)
	}
	secret := keep(secretFD, "secret")
	// With no secret the node is refused, and says so.
	p.secret, _ = io.ReadAll(secret)
	secret.Close()
	// Deadlines need a file that does not block.
	_ = syscall.SetNonblock(reportsFD, true)
	p.reports = keep(reportsFD, "reports")
	if p.Config.Role == pb.RoleCoordinator {
		for _, fd := range []int{listenerFD, dashboardFD, nearbyFD} {
			syscall.CloseOnExec(fd)
		}
		p.console = keep(consoleFD, "console")
	}
	lifeline := keep(lifelineFD, "lifeline")
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		os.Exit(exitFailed)
	}()
	return p
})

func (p *parent) ports() (at ports, err error) {
	if at.nodes, err = listenerAt(listenerFD); err == nil && p.Sockets != "" {
		at.nearby, err = listenerAt(nearbyFD)
	}
	if err == nil && p.Config.Access.Dashboard != "off" {
		var page net.Listener
		page, err = listenerAt(dashboardFD)
		at.dashboard, _ = page.(*net.TCPListener)
	}
	return at, err
}

func listenerAt(fd uintptr) (net.Listener, error) {
	file := os.NewFile(fd, "listener")
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, fmt.Errorf("take over the supervisor's port: %w", err)
	}
	return listener, nil
}

// tell gives up on a supervisor that is frozen. The first newline ends any line that was cut short.
func (p *parent) tell(r report) {
	if line, err := json.Marshal(r); err == nil {
		_ = p.reports.SetWriteDeadline(time.Now().Add(statusEvery))
		_, _ = fmt.Fprintf(p.reports, "\n%s\n", line)
	}
}
