package node

import (
	"errors"
	"net"
	"syscall"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

// Listen opens a role's port. Its error has a reason.
func Listen(addr string) (*net.TCPListener, error) {
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fault.Because(fault.PortInUse, codes.FailedPrecondition, "%s is in use: stop what listens there, or give --listen another port", addr)
	} else if err != nil {
		return nil, fault.Because(fault.BadConfig, codes.InvalidArgument, "--listen %s: %v", addr, err)
	}
	return listener.(*net.TCPListener), nil
}
