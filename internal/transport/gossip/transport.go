package gossip

import (
	"context"
	"errors"
	"log"
	"net"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/memberlist"
)

const (
	// memberlist does not authenticate the byte that names a message's encryption. For version 0 it strips
	// padding with no check of bounds, so a stranger could crash it by sending a captured message again with that byte changed.
	unsafeVersion = 0
	// In a stream, the version byte follows a type and a length. An incoming stream or packet starts with the label, too.
	streamPrefix, labelPrefix = 5, 2
)

// transport is memberlist's own, but it drops encryption of the unsafe version, and its connections end with it.
type transport struct {
	*memberlist.NetTransport
	encrypted bool
	label     int
	packets   chan *memberlist.Packet
	streams   chan net.Conn
	ctx       context.Context
	cancel    context.CancelFunc
	screening sync.WaitGroup
}

func newTransport(c *memberlist.Config, logger *log.Logger) (*transport, error) {
	// The port is picked for TCP, and may be taken for UDP.
	inner, err := backoff.RetryWithData(func() (*memberlist.NetTransport, error) {
		return memberlist.NewNetTransport(&memberlist.NetTransportConfig{BindAddrs: []string{c.BindAddr}, Logger: logger})
	}, backoff.WithMaxRetries(&backoff.ZeroBackOff{}, 9))
	if err != nil {
		return nil, err
	}
	t := &transport{
		NetTransport: inner, encrypted: c.SecretKey != nil, label: labelPrefix + len(c.Label),
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.screening.Go(t.screen)
	return t, nil
}

func (t *transport) screen() {
	for {
		select {
		case p := <-t.NetTransport.PacketCh():
			if !t.encrypted || len(p.Buf) <= t.label || p.Buf[t.label] != unsafeVersion {
				forward(t.ctx, t.packets, p)
			}
		case conn := <-t.NetTransport.StreamCh():
			forward(t.ctx, t.streams, t.screened(conn, t.label+streamPrefix))
		case <-t.ctx.Done():
			return
		}
	}
}

func forward[T any](ctx context.Context, to chan<- T, item T) {
	select {
	case to <- item:
	case <-ctx.Done():
	}
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(t.ctx, "tcp", to.Addr)
	if err != nil {
		return nil, err
	}
	return t.screened(conn, streamPrefix), nil
}

// Shutdown goes on screening until the listeners, which wait to hand a message over, have ended.
func (t *transport) Shutdown() error {
	defer t.screening.Wait()
	defer t.cancel()
	return t.NetTransport.Shutdown()
}

func (t *transport) screened(conn net.Conn, versionAt int) net.Conn {
	if !t.encrypted {
		versionAt = -1
	}
	return &stream{conn, versionAt, context.AfterFunc(t.ctx, func() { conn.Close() })}
}

// stream carries one message each way.
type stream struct {
	net.Conn
	// versionAt counts down to the byte that is checked.
	versionAt int
	forget    func() bool
}

func (s *stream) Read(into []byte) (int, error) {
	n, err := s.Conn.Read(into)
	if s.versionAt >= 0 && s.versionAt < n && into[s.versionAt] == unsafeVersion {
		s.Close()
		return 0, errors.New("its encryption is of an old version")
	}
	s.versionAt -= n
	return n, err
}

func (s *stream) Close() error {
	s.forget()
	return s.Conn.Close()
}
