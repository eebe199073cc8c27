package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/steward"
)

// Finished closures are trimmed from the ledgers this often, or less with so
// many servers that their messages would come faster than trimGap. Revocations go at once.
const trimEvery, trimGap = 100 * time.Millisecond, 5 * time.Millisecond

func (h *Hub) keepTidy() {
	ticker := time.NewTicker(max(trimEvery, trimGap*time.Duration(h.config.Servers)))
	defer ticker.Stop()
	for {
		select {
		case <-h.tidy:
		case <-ticker.C:
		case <-h.ctx.Done():
			return
		}
		h.flush()
	}
}

// flush returns when the servers know all that the scheduler had to tell them.
func (h *Hub) flush() {
	h.tidying.Lock()
	defer h.tidying.Unlock()
	h.mu.Lock()
	tidy, number := h.sched.Tidy()
	h.mu.Unlock()
	if tidy == nil {
		return
	}
	// Only a server that is lost, or has a newer generation, fails this. Neither applies these closures' pushes.
	_, _ = h.cluster.Each(h.ctx, func(int) *pb.ControlRequest { return &pb.ControlRequest{Op: &pb.ControlRequest_Tidy{Tidy: tidy}} })
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sched.Tidied(number)
}

// keepCheckpointing takes the timer's checkpoints, and the last one of a server that is leaving.
func (h *Hub) keepCheckpointing() {
	for last := time.Now(); ; {
		h.mu.Lock()
		every, leaving := h.live.CheckpointEvery, h.leavingServers()
		h.mu.Unlock()
		var due <-chan time.Time
		if len(leaving) > 0 {
			// When the whole job is being stopped, the coordinator's own signal comes in this time.
			due = time.After(h.config.LostAfter / 10)
		} else if every > 0 {
			due = time.After(time.Until(last.Add(every)))
		}
		select {
		case <-due:
			h.checkpointUnasked(leaving)
			last = time.Now()
		case <-h.reschedule:
		case <-h.ctx.Done():
			return
		}
	}
}

func (h *Hub) leavingServers() []*server {
	return slices.DeleteFunc(slices.Clone(h.servers), func(s *server) bool { return s.lost || !s.member.leaving })
}

func (h *Hub) checkpointUnasked(leaving []*server) {
	h.mu.Lock()
	skip := h.stopping
	h.mu.Unlock()
	if !skip {
		// cut reports its own failure, and training goes on.
		_ = h.cut(h.ctx, false)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range leaving {
		if !h.stopping && !s.lost {
			h.loseServer(s, "the server was told to stop")
		}
	}
}

// Stop takes the last checkpoint, if the job has started. Groups that end after this are kept for the next run.
func (h *Hub) Stop(ctx context.Context) error {
	h.mu.Lock()
	h.stopping = true
	started := h.steward != nil
	h.mu.Unlock()
	if !started {
		return nil
	}
	return h.cut(ctx, false)
}

// Checkpoint is the program's own request, by which it vouches for the closures that it scheduled by hand.
func (h *Hub) Checkpoint(ctx context.Context) error {
	h.mu.Lock()
	for g := range h.groups {
		if len(h.lost) == 0 && !g.queue.Empty() {
			h.mu.Unlock()
			return fault.New(codes.FailedPrecondition, "a checkpoint cannot say which closures to run again while some that were scheduled by hand are unfinished: call Join first")
		}
	}
	h.cutting++
	h.mu.Unlock()
	err := h.cut(ctx, true)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cutting--
	for g := range h.groups {
		g.changed.raise()
	}
	return err
}

func (h *Hub) cut(ctx context.Context, vouched bool) error {
	if lost := h.Lost(); lost != nil {
		return lost
	}
	started := time.Now()
	h.flush()
	name, err := h.steward.Checkpoint(ctx, vouched)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err == nil:
		h.checkpoint, h.checkpointError = name, ""
		h.log.Info("took a checkpoint", zap.String("checkpoint", name), zap.Duration("took", time.Since(started)))
	case errors.Is(err, steward.ErrPushedByHand):
		h.log.Debug("skipped a checkpoint", zap.Error(err))
	case !errors.Is(err, fault.ErrUnavailable) && h.ctx.Err() == nil && ctx.Err() == nil:
		h.checkpointError, err = err.Error(), fmt.Errorf("checkpoint: %w", err)
		h.log.Warn("a checkpoint failed; the job goes on", zap.Error(err))
	}
	h.config.Changed()
	return err
}
