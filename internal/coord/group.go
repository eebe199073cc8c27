package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// Group is a set of closures with their own first error, variables and values. The program itself runs in group 0.
type Group struct {
	coord *Coordinator
	id    uint64

	// The rest is guarded by the coordinator's lock.
	queue   *sched.Queue
	changed signal
	// The program's own values account for the first `accounted` of the closures scheduled by hand.
	scheduled, accounted uint64
	// toldOfLoss counts how often a caller has taken a lost server's error, and loss is the latest.
	toldOfLoss uint64
	loss       *fault.Error
	passes     map[uint64]bool
	feeds      []*Feed
	children   map[string]bool
	ended      bool
	// broadcasts holds the content that workers may fetch, by its SHA-256.
	broadcasts map[[32]byte][]byte
}

var errEnded = fault.New(codes.FailedPrecondition, "the group has ended")

func (c *Coordinator) newGroup(id uint64) *Group {
	g := &Group{coord: c, id: id, passes: map[uint64]bool{}, children: map[string]bool{}}
	c.queues++
	g.queue = c.sched.Open(ledger.QueueOf(id, c.config.Folder.Generation, c.queues), g.changed.raise)
	c.groups[g] = true
	return g
}

// Coordinator returns the group's coordinator.
func (g *Group) Coordinator() *Coordinator { return g.coord }

// Seed returns the job's seed.
func (c *Coordinator) Seed() uint64 { return c.config.Folder.Job.Seed }

// Log returns the coordinator's logger.
func (c *Coordinator) Log() *zap.Logger { return c.log }

// Play runs a program in the group, and then joins it. A panic becomes its error.
func (g *Group) Play(ctx context.Context, what string, program func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fault.Recovered(what, value)
		}
	}()
	if err := program(); err != nil {
		return err
	}
	return g.Join(ctx)
}

// Within runs a program in a new group inside this one, and then frees the new group.
func (g *Group) Within(ctx context.Context, name string, program func(*Group) error) error {
	c := g.coord
	if err := g.reserve(name); err != nil {
		return err
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(g.children, name)
	}()
	id, err := c.manager.OpenGroup(ctx, g.id, name)
	if err != nil {
		return err
	}
	c.mu.Lock()
	inner := c.newGroup(id)
	c.mu.Unlock()
	err = inner.Play(ctx, fmt.Sprintf("group %q", name), func() error { return program(inner) })
	// The job is restarted after some errors, and this group's work must outlive that, even if another group has met the error.
	restarts := fault.Restartable(err) || fault.Restartable(context.Cause(ctx))
	ending := inner.end(err != nil && restarts)
	// A lost server outranks whatever the program made of it.
	if errors.Is(ending, fault.ErrUnavailable) && !errors.Is(err, fault.ErrUnavailable) {
		return ending
	}
	return cmp.Or(err, ending)
}

func (g *Group) reserve(name string) error {
	g.coord.mu.Lock()
	defer g.coord.mu.Unlock()
	if g.ended {
		return errEnded
	}
	if g.children[name] {
		return fault.New(codes.AlreadyExists, "group %q is open already", name)
	}
	g.children[name] = true
	return nil
}

// end frees the group, unless the next generation will resume it. Once it is freed the servers refuse its closures.
func (g *Group) end(keep bool) error {
	c := g.coord
	c.mu.Lock()
	g.ended = true
	g.broadcasts = nil
	delete(c.groups, g)
	c.sched.Close(g.queue)
	g.changed.raise()
	lost, stopping := c.lost, c.stopping
	// A later checkpoint could not say which of its closures scheduled by hand to run again.
	keep = keep && g.accounted == g.scheduled
	c.mu.Unlock()
	if lost != nil {
		return lost
	}
	if stopping || keep {
		return nil
	}
	return c.manager.CloseGroup(c.ctx, g.id)
}

func (g *Group) checkOpen() error {
	g.coord.mu.Lock()
	defer g.coord.mu.Unlock()
	if g.ended {
		return errEnded
	}
	return nil
}

// Declare creates a variable in the group, or finds it.
func (g *Group) Declare(ctx context.Context, v *pb.Variable) (variable.Handle, error) {
	if err := g.checkOpen(); err != nil {
		return variable.Handle{}, err
	}
	v.Group = g.id
	declared, err := g.coord.manager.Declare(ctx, v)
	if err != nil {
		return variable.Handle{}, err
	}
	return variable.HandleOf(declared), nil
}

// Save copies the weights of the group's variables to their saved twins.
func (g *Group) Save(ctx context.Context) error {
	if err := g.checkOpen(); err != nil {
		return err
	}
	return blameFolder(ctx, g.coord.manager.Save(ctx, g.id))
}

func (g *Group) key(name string, kept bool) recovery.Key {
	if kept {
		return recovery.Key{Name: name, Kept: true}
	}
	return recovery.Key{Group: g.id, Name: name}
}

// Load returns one of the program's values, and whether there is one.
func (g *Group) Load(name string, kept bool) ([]byte, bool) {
	return g.coord.manager.Load(g.key(name, kept))
}

// Store writes one of the program's values.
func (g *Group) Store(ctx context.Context, name string, kept bool, data []byte) error {
	if err := g.checkOpen(); err != nil && !kept {
		return err
	}
	c := g.coord
	c.mu.Lock()
	scheduled, joined := g.scheduled, g.queue.Empty()
	c.mu.Unlock()
	if err := c.manager.Store(ctx, g.key(name, kept), data); err != nil {
		return blameFolder(ctx, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if joined && !kept {
		g.accounted = max(g.accounted, scheduled)
	}
	return nil
}

// blameFolder marks an error as the storage's if it comes from neither a server nor the context.
func blameFolder(ctx context.Context, err error) error {
	if _, explained := errors.AsType[*fault.Error](err); explained || err == nil || ctx.Err() != nil {
		return err
	}
	return fault.Unwritable(err)
}
