package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"

	"github.com/muster/muster/internal/transport/trust"
)

// These are the possible first bytes of a TLS handshake or alert. Plain HTTP/2 starts with neither.
const tlsAlert, tlsHandshake = 0x15, 0x16

const secretAdvice = "give both the same --secret-file or MUSTER_SECRET, or give --insecure to both or to neither"

var (
	errHasSecret = errors.New("it has a secret or a certificate, and this node has none: " + secretAdvice)
	errNoSecret  = errors.New("it has no secret or certificate, and this node has one: " + secretAdvice)

	// These answers tell a peer that only one side uses TLS. They are a fatal alert of insufficient security, and an
	// empty HTTP/2 settings frame.
	needsTLS, lacksTLS = []byte{tlsAlert, 3, 3, 0, 2, 2, 71}, []byte{0, 0, 0, 4, 0, 0, 0, 0, 0}
)

// handshake opens each connection as its Network says, and logs on both ends why one is refused.
type handshake struct {
	*Network
	// server is nil for a client.
	server *Server
}

type admitted struct{ credentials.CommonAuthInfo }

func (admitted) AuthType() string { return "muster" }

func (h handshake) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "muster"}
}

func (h handshake) Clone() credentials.TransportCredentials { return h }

func (h handshake) OverrideServerName(string) error { return nil }

func (h handshake) ServerHandshake(bare net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn := h.server.track(withRawIO(bare))
	if isPrivate(bare) {
		return conn, admitted{}, nil
	}
	opened, err := h.accept(bare, conn)
	if err != nil {
		conn.Close()
	}
	// A health probe that connects and leaves is not logged as a refusal.
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		h.Refuse("a connection was refused", zap.Stringer("from", conn.RemoteAddr()), zap.String("why", h.explain(err)))
	}
	return opened, admitted{}, err
}

// isPrivate reports whether a connection is a Unix socket, which its folder's permissions protect. If so, it also
// enlarges the socket's buffer.
func isPrivate(conn net.Conn) bool {
	private, ok := conn.(*net.UnixConn)
	if ok {
		// A small buffer is only slower.
		_ = private.SetWriteBuffer(socketBuffer)
	}
	return ok
}

// accept runs the server's side of the handshake. gRPC has already set a deadline on the connection.
func (h handshake) accept(bare, conn net.Conn) (net.Conn, error) {
	first, err := peek(bare)
	switch {
	case err != nil:
		return nil, io.EOF
	case h.Keys == nil && first == tlsHandshake:
		return nil, turnAway(conn, lacksTLS, errHasSecret)
	case h.Keys == nil:
		return conn, nil
	case first != tlsHandshake:
		return nil, turnAway(conn, needsTLS, errNoSecret)
	}
	secured := tls.Server(conn, h.Keys.Server())
	return secured, secured.Handshake()
}

// turnAway sends a refusal. It first reads what the peer has sent, because closing with unread bytes resets the
// connection and could lose the answer.
func turnAway(conn net.Conn, answer []byte, why error) error {
	_, _ = conn.Read(make([]byte, 4<<10))
	_, _ = conn.Write(answer)
	return why
}

// peek returns a connection's first byte, and leaves it unread.
func peek(conn net.Conn) (byte, error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var first [1]byte
	n := 0
	err = raw.Read(func(fd uintptr) bool {
		var failed error
		n, _, failed = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(failed, syscall.EAGAIN) && !errors.Is(failed, syscall.EINTR)
	})
	if err == nil && n < 1 {
		err = io.EOF
	}
	return first[0], err
}

func (h handshake) ClientHandshake(ctx context.Context, addr string, bare net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn := withRawIO(bare)
	if isPrivate(bare) {
		return conn, admitted{}, nil
	}
	turnedAway := func(why error) error {
		h.Refuse("a node will not have this one", zap.String("addr", addr), zap.String("why", h.explain(why)))
		return errors.New(h.explain(why))
	}
	if h.Keys == nil {
		return &firstAnswer{Conn: conn, turnedAway: turnedAway}, admitted{}, nil
	}
	secured := tls.Client(conn, h.Keys.Client())
	if err := secured.HandshakeContext(ctx); err != nil {
		if _, broken := errors.AsType[*net.OpError](err); !broken && !errors.Is(err, io.EOF) && ctx.Err() == nil {
			err = turnedAway(err)
		}
		return nil, nil, err
	}
	return &firstAnswer{Conn: secured, turnedAway: turnedAway}, admitted{}, nil
}

// firstAnswer notices a refusal that comes after the client's part of the handshake is over.
type firstAnswer struct {
	net.Conn
	// turnedAway is nil once something has been read.
	turnedAway func(error) error
}

func (c *firstAnswer) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if refuse := c.turnedAway; refuse != nil {
		c.turnedAway = nil
		if n > 0 && into[0] == tlsAlert {
			return 0, refuse(errHasSecret)
		} else if isAlert(err) {
			return 0, refuse(err)
		}
	}
	return n, err
}

// isAlert reports whether the peer has ended the handshake. Package tls gives no type for that.
func isAlert(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "remote error"
}

func (h handshake) explain(err error) string {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errNoSecret.Error()
	}
	why := err.Error()
	if isAlert(err) {
		why = fmt.Sprintf("it does not accept this node's secret or certificate (%s)", strings.TrimPrefix(why, "remote error: "))
	}
	if h.UserSecret != "" && (isAlert(err) || errors.Is(err, trust.ErrStranger)) {
		why += "; this node was given no secret and uses its user's own, " + h.UserSecret +
			": run both as one user with one home folder, or give both the same --secret-file or MUSTER_SECRET"
	}
	return why
}
