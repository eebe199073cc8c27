package rpc

import (
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/muster/muster/internal/testing/testkit"
)

// userTimeout returns TCP's user timeout of this process's socket that has the local address. gRPC sets it to its keepalive's timeout.
func userTimeout(t *testing.T, local net.Addr) time.Duration {
	t.Helper()
	for fd := range 1024 {
		name, _ := syscall.Getsockname(fd)
		if inet, ok := name.(*syscall.SockaddrInet4); ok && inet.Port == local.(*net.TCPAddr).Port {
			return time.Duration(testkit.Must(unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT))) * time.Millisecond
		}
	}
	t.Fatalf("no socket has the address %v", local)
	return 0
}

func TestAConnectionsKeepaliveFollowsLostAfter(t *testing.T) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	server := plain().NewServer(time.Minute)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	network := plain()
	network.SetLostAfter(200 * time.Second)
	for want, dial := range map[time.Duration]func(string) (*grpc.ClientConn, error){
		400 * time.Second: network.Dial,
		2 * time.Hour:     network.DialCoordinator,
	} {
		conn := testkit.Must(dial(listener.Addr().String()))
		var ends peer.Peer
		testkit.Must(healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}, grpc.Peer(&ends)))
		if got := userTimeout(t, ends.LocalAddr); got != want {
			t.Errorf("the connection bears with %v of silence, want %v", got, want)
		}
		conn.Close()
	}
}
