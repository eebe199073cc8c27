package rpc

import (
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/pb"
)

// socket reads and writes without telling Go's scheduler. These calls never block, but one that moves a
// tensor takes so long that the scheduler would wake another thread in its place, and that costs more than the call.
type socket struct {
	net.Conn
	raw           syscall.RawConn
	reads, writes transfer
	// unconsumed counts the bytes read since the reader last made way.
	unconsumed int
}

// transfer is the read or the write in progress. It needs no lock: gRPC has one goroutine for each direction, and TLS has a lock.
type transfer struct {
	trap   uintptr
	buffer []byte
	moved  int
	errno  syscall.Errno
	// attempt is the method value of try, which is stored because making it for each call would allocate.
	attempt func(fd uintptr) bool
}

// withRawIO returns a connection that is cheaper for large messages.
func withRawIO(conn net.Conn) net.Conn {
	bare, ok := conn.(syscall.Conn)
	// The race detector needs ordinary reads and writes to see that a message is received after it is sent.
	if !ok || compute.RaceEnabled() {
		return conn
	}
	raw, err := bare.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{Conn: conn, raw: raw, reads: transfer{trap: syscall.SYS_RECVFROM}, writes: transfer{trap: syscall.SYS_SENDTO}}
	s.reads.attempt, s.writes.attempt = s.reads.try, s.writes.try
	return s
}

// try reports false to wait until the socket is ready.
func (t *transfer) try(fd uintptr) bool {
	for {
		const flags = syscall.MSG_NOSIGNAL | syscall.MSG_DONTWAIT
		moved, _, errno := syscall.RawSyscall6(t.trap, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(len(t.buffer)), flags, 0, 0)
		if errno != syscall.EINTR {
			t.moved, t.errno = int(moved), errno
			return errno != syscall.EAGAIN
		}
	}
}

func (s *socket) move(op string, t *transfer, await func(func(uintptr) bool) error, buffer []byte) (int, error) {
	t.buffer = buffer
	err := await(t.attempt)
	t.buffer = nil
	if err == nil && t.errno != 0 {
		local := s.LocalAddr()
		err = &net.OpError{Op: op, Net: local.Network(), Source: local, Addr: s.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	if err != nil {
		return 0, err
	}
	return t.moved, nil
}

func (s *socket) Read(into []byte) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	// gRPC's reader goes on for as long as there are bytes, and would put megabytes in buffers that have left the cache
	// by the time that they are used. So it makes way for the goroutine that it has woken.
	if s.unconsumed >= pb.ChunkBytes {
		s.unconsumed = 0
		runtime.Gosched()
	}
	n, err := s.move("read", &s.reads, s.raw.Read, into)
	s.unconsumed += n
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(data []byte) (written int, err error) {
	for n := 0; written < len(data) && err == nil; written += n {
		n, err = s.move("write", &s.writes, s.raw.Write, data[written:])
	}
	return written, err
}
