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

func (c *Coordinator) keepCheckpointing() {
	for last := time.Now(); ; {
		c.mu.Lock()
		every := c.live.CheckpointEvery
		if (every == 0 || every > crowdedEvery) && c.crowded() {
			every = crowdedEvery
		}
		c.mu.Unlock()
		var due <-chan time.Time
		if every > 0 {
			due = time.After(time.Until(last.Add(every)))
		}
		select {
		case <-due:
			c.checkpointUnasked()
			last = time.Now()
		case <-c.reschedule:
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Coordinator) checkpointUnasked() {
	c.mu.Lock()
	stopping := c.stopping
	c.mu.Unlock()
	if !stopping {
		// cut reports its own failure, and training goes on.
		_ = c.cut(c.ctx, false)
	}
}

// Hold begins a stop: a group that ends from now on is kept for the next generation. It reports whether the job had started.
func (c *Coordinator) Hold() (started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopping = true
	c.hurryServers()
	return c.manager != nil
}

// hurryServers tells the servers to write checkpoints without pausing, because the next checkpoint must fit in cluster.grace.
func (c *Coordinator) hurryServers() {
	for _, m := range c.members {
		if m.node.Role == pb.RoleServer {
			m.post().Hurry = true
		}
	}
}

// Stop is Hold, and then the last checkpoint.
func (c *Coordinator) Stop(ctx context.Context) error {
	if !c.Hold() {
		return nil
	}
	return c.cut(ctx, false)
}

// Checkpoint takes a checkpoint at the program's request. By asking, the program declares
// that its stored values account for the closures that it has scheduled by hand in this group.
func (g *Group) Checkpoint(ctx context.Context) error {
	c := g.coord
	c.mu.Lock()
	if g.queue.Empty() {
		g.accounted = g.scheduled
	}
	for other := range c.groups {
		if c.lost == nil && other.accounted != other.scheduled {
			c.mu.Unlock()
			return fault.New(codes.FailedPrecondition,
				"a checkpoint could not say which closures to run again: "+
					"every group that schedules by hand must first call Join, and then Store its progress or call Checkpoint")
		}
	}
	c.cutting++
	c.mu.Unlock()
	err := c.cut(ctx, true)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutting--
	for g := range c.groups {
		g.changed.raise()
	}
	return err
}

func (c *Coordinator) cut(ctx context.Context, vouched bool) error {
	if lost := c.Lost(); lost != nil {
		return lost
	}
	started := time.Now()
	c.flush()
	name, err := c.manager.Checkpoint(ctx, vouched)
	for errors.Is(err, recovery.ErrInterrupted) && c.ctx.Err() == nil {
		name, err = c.manager.Checkpoint(ctx, vouched)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.checkpoint, c.checkpointError, c.checkpointSkipped = name, "", ""
		c.log.Info("took a checkpoint", zap.String("checkpoint", name), zap.Duration("took", time.Since(started)))
		c.note("checkpoint", "%s, in %v", name, time.Since(started).Round(time.Millisecond))
	case errors.Is(err, recovery.ErrPushedByHand):
		c.checkpointSkipped = err.Error()
		c.log.Debug("skipped a checkpoint", zap.Error(err))
	case !errors.Is(err, fault.ErrUnavailable) && c.ctx.Err() == nil && ctx.Err() == nil:
		c.checkpointError, err = err.Error(), fmt.Errorf("checkpoint: %w", err)
		c.log.Warn("a checkpoint failed; the job goes on", zap.Error(err))
		c.note("checkpoint_failed", "%s", c.checkpointError)
	}
	for g := range c.groups {
		g.changed.raise()
	}
	c.config.Changed()
	return err
}
