package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// grpcStart is how the preface of HTTP/2 begins. No method of HTTP/1 begins so.
const grpcStart = "PRI"

// port accepts connections, completes their TLS, and hands each to the REST server or to the gRPC server.
type port struct {
	listener   net.Listener
	tls        *tls.Config
	rest, grpc *branch
	// refused is called for each connection past the limit.
	refused func()
	running sync.WaitGroup

	mu sync.Mutex
	// open is nil once all connections have been closed.
	open map[*connection]bool
}

func openPort(listener net.Listener, config *tls.Config, refused func()) *port {
	p := &port{
		listener: listener, tls: config, refused: refused, open: map[*connection]bool{},
		rest: newBranch(listener.Addr()), grpc: newBranch(listener.Addr()),
	}
	p.running.Go(p.accept)
	return p
}

func (p *port) accept() {
	for {
		socket, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// The process is short of files or memory, until some connections end.
			time.Sleep(10 * time.Millisecond)
			continue
		}
		c := &connection{Conn: socket, socket: socket, port: p}
		if p.tls != nil {
			c.Conn = tls.Server(socket, p.tls)
		}
		if !p.add(c) {
			p.refused()
			socket.Close()
			continue
		}
		p.running.Go(func() {
			if err := p.route(c); err != nil {
				c.Close()
			}
		})
	}
}

func (p *port) add(c *connection) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil || len(p.open) >= maxConnections {
		return false
	}
	p.open[c] = true
	return true
}

// route reads a connection's first bytes, which under TLS also does the handshake.
func (p *port) route(c *connection) error {
	if err := c.SetDeadline(time.Now().Add(headerTimeout)); err != nil {
		return err
	}
	c.head = make([]byte, len(grpcStart))
	if _, err := io.ReadFull(c.Conn, c.head); err != nil {
		return err
	}
	if err := c.SetDeadline(time.Time{}); err != nil {
		return err
	}
	if secure, ok := c.Conn.(*tls.Conn); ok {
		c.certified = len(secure.ConnectionState().VerifiedChains) > 0
	}
	if string(c.head) == grpcStart {
		return p.grpc.hand(c)
	}
	return p.rest.hand(c)
}

// connections counts those that are open.
func (p *port) connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.open)
}

// close ends every connection, and returns once the port's goroutines have ended.
func (p *port) close() {
	p.listener.Close()
	p.rest.Close()
	p.grpc.Close()
	p.mu.Lock()
	for c := range p.open {
		c.socket.Close()
	}
	p.open = nil
	p.mu.Unlock()
	p.running.Wait()
}

// connection gives back the bytes that were read to route it.
type connection struct {
	net.Conn
	// socket is what lies under TLS.
	socket net.Conn
	port   *port
	head   []byte
	// certified says that the client showed a certificate of the authority.
	certified bool
}

func (c *connection) Read(p []byte) (int, error) {
	if len(c.head) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.head)
	c.head = c.head[n:]
	return n, nil
}

// CloseWrite lets the HTTP server get a refusal to a client that is still sending.
func (c *connection) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

func (c *connection) Close() error {
	c.port.mu.Lock()
	delete(c.port.open, c)
	c.port.mu.Unlock()
	return c.Conn.Close()
}

// branch is the listener of one protocol.
type branch struct {
	addr        net.Addr
	connections chan net.Conn
	closed      <-chan struct{}
	close       context.CancelFunc
}

func newBranch(addr net.Addr) *branch {
	ctx, cancel := context.WithCancel(context.Background())
	return &branch{addr: addr, connections: make(chan net.Conn), closed: ctx.Done(), close: cancel}
}

func (b *branch) hand(c net.Conn) error {
	select {
	case b.connections <- c:
		return nil
	case <-b.closed:
		return net.ErrClosed
	}
}

func (b *branch) Accept() (net.Conn, error) {
	select {
	case c := <-b.connections:
		return c, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *branch) Close() error {
	b.close()
	return nil
}

func (b *branch) Addr() net.Addr { return b.addr }
