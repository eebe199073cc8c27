package serve

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"google.golang.org/grpc/codes"
)

// smallBody is the most that a request may send without a slot. So slow clients of small requests take only their own connections.
const smallBody = 64 << 10

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func takeBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

func returnBuffer(buffer *bytes.Buffer) {
	if buffer.Cap() <= 2*largeBody {
		buffer.Reset()
		buffers.Put(buffer)
	}
}

// body reads a request, and holds the slots that its size calls for.
type body struct {
	server *Server
	held   held
	buffer *bytes.Buffer
}

func (b *body) bytes() []byte { return b.buffer.Bytes() }

func (b *body) release() {
	b.held.release()
	if b.buffer != nil {
		returnBuffer(b.buffer)
	}
}

// read goes by the stated length first, to refuse early. Memory grows only with the bytes that really come.
func (b *body) read(r *http.Request) error {
	if b.server.requests.full() {
		return errOverloaded
	}
	if err := b.admit(r.ContentLength); err != nil {
		return err
	}
	in, err := decompressed(r)
	if err != nil {
		return err
	}
	b.buffer = takeBuffer()
	for _, step := range []int{smallBody, largeBody, b.server.config.maxBody()} {
		if _, err := b.buffer.ReadFrom(io.LimitReader(in, int64(step+1-b.buffer.Len()))); err != nil {
			return unreadable(err)
		}
		if b.buffer.Len() <= step {
			break
		}
		if err := b.admit(int64(b.buffer.Len())); err != nil {
			return err
		}
	}
	return b.held.take(b.server.requests)
}

// admit takes the slots for a body of a size.
func (b *body) admit(size int64) error {
	s := b.server
	if size > int64(s.config.maxBody()) {
		return tooLarge("the body is larger than the limit of %d MiB; see --max-body", s.config.MaxBodyMiB)
	}
	if size > largeBody {
		if err := b.held.take(s.large); err != nil {
			return err
		}
	}
	if size > smallBody {
		return b.held.take(s.requests)
	}
	return nil
}

func decompressed(r *http.Request) (in io.Reader, err error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip":
		in, err = gzip.NewReader(r.Body)
	case "deflate":
		in, err = zlib.NewReader(r.Body)
	default:
		return nil, because(reasonEncoding, codes.InvalidArgument, "the Content-Encoding %.40q is neither gzip nor deflate", encoding)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	return in, nil
}

func unreadable(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return because(reasonSlow, codes.DeadlineExceeded, "the request did not arrive within %v", readTimeout)
	}
	return invalid("the body cannot be read: %v", err)
}
