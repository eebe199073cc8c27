package node

import (
	"net"
	"sync"

	"github.com/muster/muster/internal/transport/rpc"
)

// Port is where a worker or a server answers.
type Port struct {
	*rpc.Server
	network *rpc.Network
	// given says that the user chose the address. Otherwise it follows the route to the coordinator.
	given     bool
	listening *net.TCPAddr
	nearby    string
	serving   sync.WaitGroup
}

// OpenPort returns a port that serves health checks, and whatever register adds. Close ends it.
func OpenPort(config Config, register func(*rpc.Server)) (*Port, error) {
	p := &Port{Server: config.Network.NewServer(config.LostAfter), network: config.Network}
	register(p.Server)
	if p.given = config.Listen != ""; p.given {
		if err := p.listen(config.Listen); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Port) listen(addr string) error {
	listener, err := p.network.Listen(addr)
	if err != nil {
		return err
	}
	p.listening = listener.Addr().(*net.TCPAddr)
	p.serve(listener)
	return nil
}

// serve ignores an early end, which the coordinator's pings will show.
func (p *Port) serve(listener net.Listener) { p.serving.Go(func() { _ = p.Serve(listener) }) }

// Addr returns the address for others, of a node that reaches the coordinator from local.
func (p *Port) Addr(local net.IP) (string, error) {
	if !p.given && (p.listening == nil || !p.listening.IP.Equal(local)) {
		if err := p.listen(net.JoinHostPort(local.String(), "0")); err != nil {
			return "", err
		}
	}
	addr := p.network.Advertised(p.listening, local)
	if addr != p.nearby {
		if listener := p.network.ListenNearby(addr); listener != nil {
			p.serve(listener)
		}
		p.nearby = addr
	}
	return addr, nil
}

// Close ends every call, and waits for their handlers.
func (p *Port) Close() {
	p.Stop()
	p.serving.Wait()
}
