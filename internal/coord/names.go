package coord

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

// awaitName keeps a server out until its host name leads to it. A scheduler publishes
// a name some time after the process starts, and until then the server would seem lost.
func (c *Coordinator) awaitName(ctx context.Context, hello *pb.Hello) error {
	host, _, _ := net.SplitHostPort(hello.Addr)
	if _, notIP := netip.ParseAddr(host); hello.Role != pb.RoleServer || notIP == nil {
		return nil
	}
	err := c.pingAfresh(ctx, hello)
	if err == nil {
		return nil
	}
	c.log.Warn("a server waits to join until its name leads to it", zap.String("addr", hello.Addr), zap.Error(err))
	// After this wait the server is refused with the reason, and calls again.
	patience, cancel := context.WithTimeout(ctx, c.config.LostAfter/2)
	defer cancel()
	for pace := rpc.Pace(patience, 20*time.Millisecond, 500*time.Millisecond); rpc.Pause(patience, pace); {
		if err = c.pingAfresh(ctx, hello); err == nil {
			return nil
		}
	}
	return status.Errorf(codes.FailedPrecondition,
		"%s does not lead to this server: check its --advertise (%s)", hello.Addr, status.Convert(err).Message())
}

// pingAfresh has a connection of its own, so that the name is looked up again.
func (c *Coordinator) pingAfresh(ctx context.Context, hello *pb.Hello) error {
	conn, err := c.config.Network.Dial(hello.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, c.config.LostAfter)
	defer cancel()
	reply, err := pb.NewParameterServerClient(conn).Control(ctx, &pb.ControlRequest{Server: hello.Server})
	if reply.GetFailure() != nil {
		return errors.New("another server answers there")
	}
	return err
}

// canGossip is false for a node that connects over loopback to a coordinator which listens on the network.
// Such a node could not answer the gossip of other hosts.
func (c *Coordinator) canGossip(ctx context.Context) bool {
	if from, ok := peer.FromContext(ctx); ok {
		if tcp, ok := from.Addr.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
			return true
		}
	}
	return c.config.Listener.Addr().(*net.TCPAddr).IP.IsLoopback()
}
