package launch

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/pb"
)

// childVariable is set for a supervisor's child, and says only that the process has the files below.
const childVariable = "MUSTER_SUPERVISED"

const (
	// The lifeline is never written to. It ends when the supervisor does, however that ends.
	lifelineFD = 3 + iota
	reportsFD
	inheritanceFD
	// Only a coordinator gets the files below. The supervisor keeps the ports, so that they outlast restarts.
	listenerFD
	consoleFD
	dashboardFD
	nearbyFD
)

// inheritance is all that a supervisor tells a child. It travels as JSON through a pipe, where no other process can read the secret.
type inheritance struct {
	Config Config
	// Extra is what the launcher gave to RunCluster. Only a coordinator gets it.
	Extra []byte
	// Secret is empty if the cluster has certificates or is insecure.
	Secret []byte
	// Sockets is the folder of the cluster's Unix sockets, if it has them.
	Sockets string
	// Proof is what the folder must hold, and Earlier is the state in which the last run or coordinator left the job.
	Proof   records.Proof
	Earlier string
}

// parent is a child's side of its supervisor.
type parent struct {
	inheritance
	*reporter
	// console is the supervisor's standard error. Only a coordinator has it.
	console *os.File
}

// Inherited reports whether this process is a node of a local cluster, and if so
// returns the Config to give to [Run]. A worker or a server needs nothing else.
func Inherited() (Config, bool) {
	if p := inherit(); p != nil {
		return p.Config, true
	}
	return Config{}, false
}

// InheritedExtra returns what the supervisor's launcher gave to [RunCluster]. It is nil in any process but a supervised coordinator.
func InheritedExtra() []byte {
	if p := inherit(); p != nil {
		return p.Extra
	}
	return nil
}

// inherit returns nil unless a supervisor started this process.
var inherit = sync.OnceValue(func() *parent {
	if os.Getenv(childVariable) == "" {
		return nil
	}
	// Neither the variable nor the files are for the processes that this one starts.
	_ = os.Unsetenv(childVariable)
	keep := func(fd int, name string) *os.File {
		syscall.CloseOnExec(fd)
		return os.NewFile(uintptr(fd), name)
	}
	p := &parent{}
	given := keep(inheritanceFD, "inheritance")
	defer given.Close()
	if err := json.NewDecoder(given).Decode(&p.inheritance); err != nil {
		// A child that went on would start a cluster of its own.
		fmt.Fprintf(os.Stderr, "%s: %s is set, but no supervisor sent any settings: %v\n", programName(), childVariable, err)
		os.Exit(exitFailed)
	}
	// A write deadline works only on a file that does not block.
	_ = syscall.SetNonblock(reportsFD, true)
	p.reporter = newReporter(keep(reportsFD, "reports"))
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
