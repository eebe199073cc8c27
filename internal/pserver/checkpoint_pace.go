package pserver

import (
	"context"
	"io"
	"time"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/wait"
)

const (
	// A partition smaller than this is written too quickly to matter.
	pacedFrom = 8 << 20
	// longestRest caps the pause. A slow store uses little processor time, so a long pause would only delay the checkpoint.
	longestRest = 500 * time.Millisecond
)

// pacedStore pauses a checkpoint after each large partition, for as long as that partition took to write. It does so
// only while pulls and pushes are arriving, which would otherwise lose most of a small server's processor time.
type pacedStore struct {
	storage.Store
	// received counts the bytes of requests.
	received func() int64
	rest     func(context.Context, time.Duration)
}

func (s *server) open(location string) storage.Store {
	store := records.Own(location, *s.proof.Load())
	return pacedStore{store, s.config.Network.Meter.Received.Load, func(ctx context.Context, d time.Duration) {
		if !s.hurried.Load() {
			_ = wait.For(ctx, d)
		}
	}}
}

func (s pacedStore) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	return s.Store.Put(ctx, name, func(w io.Writer) error {
		return write(&pacedWriter{w, s, ctx, time.Now(), s.received()})
	})
}

type pacedWriter struct {
	to    io.Writer
	store pacedStore
	ctx   context.Context
	// since is when the last pause ended, and seen is how many bytes had been received by then.
	since time.Time
	seen  int64
}

func (w *pacedWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	if err == nil && n >= pacedFrom {
		if w.store.received()-w.seen >= pacedFrom/8 {
			w.store.rest(w.ctx, min(time.Since(w.since), longestRest))
		}
		w.since, w.seen = time.Now(), w.store.received()
	}
	return n, err
}
