package train

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/python"
	"github.com/muster/muster/train/internal/torch"
)

// interpreters are those in which saved modules run. Callers take turns in them.
type interpreters struct {
	all  []*interpreter
	idle chan *interpreter
	// lost gets those that have died, so that no caller waits for a new one to start while another is alive.
	// If it is nil, the next caller starts the new one.
	lost   chan *interpreter
	closed chan struct{}
}

// interpreter is the place of one Python process.
type interpreter struct {
	number int
	pool   *python.Pool
	// last is the latest session. It is nil if there has been none since the interpreter was last replaced.
	last *torch.Session
}

func newInterpreters(count int, options python.Options) *interpreters {
	s := &interpreters{idle: make(chan *interpreter, count), closed: make(chan struct{})}
	for number := range count {
		in := &interpreter{number: number, pool: python.NewPool(1, options)}
		s.all = append(s.all, in)
		s.idle <- in
	}
	return s
}

// take waits for an interpreter, which the caller must give back.
func (s *interpreters) take(ctx context.Context) (*interpreter, error) {
	for {
		select {
		case in := <-s.idle:
			if !s.needsReplacing(in) {
				return in, nil
			}
			s.lost <- in
		case <-s.closed:
			return nil, fault.New(codes.Unavailable, "the model is closed")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *interpreters) give(in *interpreter) {
	if s.needsReplacing(in) {
		s.lost <- in
	} else {
		s.idle <- in
	}
}

func (s *interpreters) needsReplacing(in *interpreter) bool {
	return s.lost != nil && in.last != nil && !in.last.Alive()
}

// close ends the interpreters. One that is in use ends when its call does.
func (s *interpreters) close() {
	close(s.closed)
	var closing sync.WaitGroup
	for _, in := range s.all {
		closing.Go(in.pool.Close)
	}
	closing.Wait()
}
