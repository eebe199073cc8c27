package coord

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

func (h *Hub) keepCheckpointing() {
	for last := time.Now(); ; {
		h.mu.Lock()
		every := h.live.CheckpointEvery
		h.mu.Unlock()
		var due <-chan time.Time
		if every > 0 {
			due = time.After(time.Until(last.Add(every)))
		}
		select {
		case <-due:
			h.checkpointUnasked()
			last = time.Now()
		case <-h.reschedule:
		case <-h.ctx.Done():
			return
		}
	}
}

func (h *Hub) checkpointUnasked() {
	h.mu.Lock()
	stopping := h.stopping
	h.mu.Unlock()
	if !stopping {
		// cut reports its own failure, and training goes on.
		_ = h.cut(h.ctx, false)
	}
}

// Hold begins a stop: a group that ends from now on is kept for the next generation. It reports whether the job had started.
func (h *Hub) Hold() (started bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopping = true
	h.hurryServers()
	return h.steward != nil
}

// hurryServers tells the servers to write checkpoints without pausing, because the next checkpoint must fit in cluster.grace.
func (h *Hub) hurryServers() {
	for _, m := range h.members {
		if m.node.Role == pb.RoleServer {
			m.post().Hurry = true
		}
	}
}

// Stop is Hold, and then the last checkpoint.
func (h *Hub) Stop(ctx context.Context) error {
	if !h.Hold() {
		return nil
	}
	return h.cut(ctx, false)
}

// Checkpoint takes a checkpoint at the program's request. By asking, the program declares
// that its stored values account for the closures that it has scheduled by hand in this group.
func (g *Group) Checkpoint(ctx context.Context) error {
	h := g.hub
	h.mu.Lock()
	if g.queue.Empty() {
		g.accounted = g.scheduled
	}
	for other := range h.groups {
		if h.lost == nil && other.accounted != other.scheduled {
			h.mu.Unlock()
			return fault.New(codes.FailedPrecondition,
				"a checkpoint could not say which closures to run again: "+
					"every group that schedules by hand must first call Join, and then Store its progress or call Checkpoint")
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
	for errors.Is(err, recovery.ErrInterrupted) && h.ctx.Err() == nil {
		name, err = h.steward.Checkpoint(ctx, vouched)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err == nil:
		h.checkpoint, h.checkpointError = name, ""
		h.log.Info("took a checkpoint", zap.String("checkpoint", name), zap.Duration("took", time.Since(started)))
		h.note("checkpoint", "%s, in %v", name, time.Since(started).Round(time.Millisecond))
	case errors.Is(err, recovery.ErrPushedByHand):
		h.log.Debug("skipped a checkpoint", zap.Error(err))
	case !errors.Is(err, fault.ErrUnavailable) && h.ctx.Err() == nil && ctx.Err() == nil:
		h.checkpointError, err = err.Error(), fmt.Errorf("checkpoint: %w", err)
		h.log.Warn("a checkpoint failed; the job goes on", zap.Error(err))
		h.note("checkpoint_failed", "%s", h.checkpointError)
	}
	h.config.Changed()
	return err
}
