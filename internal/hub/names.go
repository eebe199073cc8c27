package hub

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/rpc"
)

// awaitName keeps a server out until its host name leads to it. A scheduler publishes
// a name some time after the process starts, and until then the server would seem lost.
func (h *Hub) awaitName(ctx context.Context, hello *pb.Hello) error {
	host, _, _ := net.SplitHostPort(hello.Addr)
	if _, notIP := netip.ParseAddr(host); hello.Role != fault.Server || notIP == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, h.config.JoinTimeout)
	defer cancel()
	err := h.pingAfresh(ctx, hello)
	if err != nil {
		h.log.Warn("a server waits to join until its name leads to it: check its --advertise", zap.String("addr", hello.Addr), zap.Error(err))
	}
	for pace := rpc.Pace(ctx, 20*time.Millisecond, 500*time.Millisecond); err != nil && rpc.Pause(ctx, pace); {
		err = h.pingAfresh(ctx, hello)
	}
	return err
}

// pingAfresh has a connection of its own, so that the name is looked up again.
func (h *Hub) pingAfresh(ctx context.Context, hello *pb.Hello) error {
	conn, err := h.config.Network.Dial(hello.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, h.config.LostAfter)
	defer cancel()
	reply, err := pb.NewParameterServerClient(conn).Control(ctx, &pb.ControlRequest{Server: hello.Server})
	if reply.GetFailure() != nil {
		return errors.New("another server answers there")
	}
	return err
}
