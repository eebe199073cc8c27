package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/transport/trust"
)

// socketBuffer is the buffer size asked for a Unix socket, whose buffer does not grow by itself. The kernel may give less.
const socketBuffer = 4 << 20

// Network is how one node reaches others and is reached. With only Log and Meter it is plain TCP on loopback.
type Network struct {
	// Keys puts all TCP under mutual TLS.
	Keys *trust.Keys
	// UserSecret is the path of the user's own secret, if no secret was given and Keys come from that file. Such keys
	// permit listening only on loopback.
	UserSecret string
	// Insecure allows listening beyond loopback with no keys.
	Insecure bool
	// Sockets is a private folder in which the nodes of a local cluster have a Unix socket for each of their addresses.
	Sockets string
	// SharedMemory lets payloads bypass the socket, on a stream to or from a node of the same host.
	SharedMemory bool
	// Advertise is the HOST or HOST:PORT that others are given for this node.
	Advertise string
	Log       *zap.Logger
	Meter     *meter.Meter

	lostAfter atomic.Int64
	refusals  struct {
		sync.Once
		*zap.Logger
	}
}

// Refuse counts a refused peer and logs it. The log is sampled, so that a peer cannot fill the disk.
func (n *Network) Refuse(message string, fields ...zap.Field) {
	n.refusals.Do(func() {
		n.refusals.Logger = n.Log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, time.Second, 1, 0)
		}))
	})
	n.Meter.Refused.Add(1)
	n.refusals.Warn(message, fields...)
}

// Permit refuses an address beyond loopback, unless the job has a given secret or certificates, or the user chose --insecure.
func (n *Network) Permit(what string, ip net.IP) error {
	if ip.IsLoopback() || n.Keys != nil && n.UserSecret == "" || n.Insecure {
		return nil
	}
	return setting.Invalid(
		"%s would let anyone on the network read and change the job: "+
			"give every node the same secret, with --secret-file or MUSTER_SECRET, or accept that with --insecure", what)
}

// Listen opens a role's port. Its error has a reason.
func (n *Network) Listen(addr string) (*net.TCPListener, error) {
	local, err := net.ResolveTCPAddr("tcp", addr)
	if err == nil {
		if err := n.Permit("listening on "+addr, local.IP); err != nil {
			return nil, err
		}
		var listener *net.TCPListener
		if listener, err = net.ListenTCP("tcp", local); err == nil {
			return listener, nil
		}
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fault.Because(fault.PortInUse, codes.FailedPrecondition,
			"%s is in use: stop what listens there, or give --listen another port", addr)
	}
	return nil, setting.Invalid("--listen %s: %v", addr, err)
}

// ListenNearby opens the Unix socket that stands for an address. It returns nil if there can be none, and peers then use TCP.
func (n *Network) ListenNearby(addr string) *net.UnixListener {
	if n.Sockets == "" {
		return nil
	}
	// A node that was killed may have had the port before.
	_ = os.Remove(n.socket(addr))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: n.socket(addr)})
	if err != nil {
		n.Log.Warn("using TCP, which is slower, as there is no Unix socket: TMPDIR may be too long", zap.Error(err))
		return nil
	}
	return listener
}

// socket returns the path of an address's Unix socket. The name is a short hash, because a path may have only about 100 bytes.
func (n *Network) socket(addr string) string {
	return filepath.Join(n.Sockets, fmt.Sprintf("%016x", compute.HashName(addr)))
}

func (n *Network) connect(ctx context.Context, addr string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if n.Sockets != "" {
		if conn, err := dialer.DialContext(ctx, "unix", n.socket(addr)); err == nil {
			return conn, nil
		}
	}
	giveUp := time.Now().Add(n.timeouts().Dial)
	for {
		conn, err := dialer.DialContext(ctx, "tcp", addr)
		failure, ok := errors.AsType[*net.OpError](err)
		if !ok || !failure.Timeout() || ctx.Err() != nil || time.Now().After(giveUp) {
			return conn, err
		}
	}
}

// Advertised returns the address that other nodes are given for a port. If it listens on every interface, local is its IP.
func (n *Network) Advertised(listening *net.TCPAddr, local net.IP) string {
	host, port := SplitAdvertised(n.Advertise)
	addr := *listening
	if addr.IP.IsUnspecified() && local != nil {
		addr.IP = local
	}
	if host == "" {
		return addr.String()
	}
	if port == "" {
		port = fmt.Sprint(addr.Port)
	}
	return net.JoinHostPort(host, port)
}

// DefaultListen returns where a node that was given no address must listen to be found as advertised, or "".
func (n *Network) DefaultListen() string {
	host, port := SplitAdvertised(n.Advertise)
	switch {
	case host == "":
		return ""
	case host != "localhost" && !net.ParseIP(host).IsLoopback():
		// The name may lead to any interface.
		host = ""
	}
	return net.JoinHostPort(host, cmp.Or(port, "0"))
}

// SplitAdvertised takes HOST or HOST:PORT apart. An IPv6 address needs brackets only before a port.
func SplitAdvertised(text string) (host, port string) {
	if host, port, err := net.SplitHostPort(text); err == nil {
		return host, port
	}
	if n := len(text); n > 2 && text[0] == '[' && text[n-1] == ']' {
		return text[1 : n-1], ""
	}
	return text, ""
}
