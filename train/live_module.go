package train

import (
	"context"
	"runtime"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/python"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/torch"
)

// mostInterpreters bounds the memory of a served module, as each has its own PyTorch and its own copy of the dense weights.
const mostInterpreters = 4

// newLiveInterpreters divides the cores among some interpreters.
func newLiveInterpreters(log *zap.Logger) *interpreters {
	cores := runtime.GOMAXPROCS(0)
	count := min(cores, mostInterpreters)
	pool := newInterpreters(count, python.Options{Threads: cores / count, Log: log})
	pool.lost = make(chan *interpreter, count)
	return pool
}

// warmAll builds a module in every interpreter, so that no request waits for that.
func (s *interpreters) warmAll(ctx context.Context, p *Predictor) error {
	var warming errgroup.Group
	// They are all held until the end, or else a quick one would be taken twice.
	for range s.all {
		var in *interpreter
		select {
		case in = <-s.idle:
		case in = <-s.lost:
		case <-ctx.Done():
			// Those that have begun end with ctx too.
			_ = warming.Wait()
			return ctx.Err()
		}
		defer s.give(in)
		warming.Go(func() error { return p.warm(ctx, in) })
	}
	return warming.Wait()
}

// warm builds the module in an interpreter, and runs it once, as PyTorch sets much up at the first call.
func (p *Predictor) warm(ctx context.Context, in *interpreter) error {
	enc := p.description.Encoding
	var row feature.Rows
	row.Append(feature.Example{Dense: make([]float32, enc.DenseWidth())})
	return torch.Persist(func() error {
		return p.withModuleIn(ctx, in, func(s *torch.Session) error {
			// A module need not be able to score a row that has nothing in it.
			_, _ = s.Scores(ctx, &row, p.savedRows)
			return nil
		})
	})
}

// replaceInterpreters starts a new interpreter for each that dies, until ctx ends.
func (l *Live) replaceInterpreters(ctx context.Context, log *zap.Logger) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			l.pool.findLost()
		case in := <-l.pool.lost:
			err := l.replace(ctx, in)
			if ctx.Err() == nil {
				log.Warn("an interpreter of the module has died, and a new one was started", zap.Error(err))
			}
		}
	}
}

// findLost notices an interpreter that has died while no request came.
func (s *interpreters) findLost() {
	for range s.all {
		select {
		case in := <-s.idle:
			s.give(in)
		default:
			return
		}
	}
}

// replace returns an interpreter to the idle ones even if it cannot be started. A request then tries that itself, and gets the reason.
func (l *Live) replace(ctx context.Context, in *interpreter) error {
	in.last = nil
	defer l.pool.give(in)
	v, err := l.acquire()
	if err != nil {
		return err
	}
	defer v.release()
	if v.predictor.module == nil {
		return nil
	}
	return v.predictor.warm(ctx, in)
}
