package coordinator

import (
	"context"

	"go.uber.org/zap"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/internal/coord"
)

// Coordinator is a program's handle on the cluster, or on one [Coordinator.Group] of it.
type Coordinator coord.Group

// Error is the one error type. A lost server is an Error with the code Unavailable and that server as its origin.
type Error = closure.Error

// ErrUnavailable matches, with errors.Is, the Error of a lost parameter server and no other.
var ErrUnavailable = closure.ErrUnavailable

func (c *Coordinator) group() *coord.Group { return (*coord.Group)(c) }

// Group runs part of a program with its own queue, first error, variables,
// passes and [State]. It joins that queue when run returns nil, and turns a
// panic into an error. Groups can run side by side, and take turns on the workers.
//
// All that the group holds is then freed, unless a server was lost, the job
// is being stopped, or an outage of S3 has cut its passes short: then the next
// group of that name resumes it. A group that has been freed runs afresh after
// a restart, so record its outcome with [NewKept], and let it push only to its
// own variables.
func (c *Coordinator) Group(ctx context.Context, name string, run func(*Coordinator) error) error {
	return c.group().Within(ctx, name, func(g *coord.Group) error { return run((*Coordinator)(g)) })
}

// Checkpoint saves the whole job now, while passes go on. A timer and a stop
// signal do so too, but not once a closure from [Schedule] has pushed, since
// nothing would say which of those to run again.
//
// So a program that schedules by hand calls Join, stores its progress in a
// [State], and calls Checkpoint. Schedule waits for it. It is refused while such
// closures are unfinished, or while another group has scheduled some since it last
// joined and stored its progress.
func (c *Coordinator) Checkpoint(ctx context.Context) error { return c.group().Checkpoint(ctx) }

// Resumed describes, for people, what this run resumed from. It is empty on a job's first start.
func (c *Coordinator) Resumed() string { return c.group().Coordinator().Resumed() }

// Seed returns the job's seed.
func (c *Coordinator) Seed() uint64 { return c.group().Coordinator().Seed() }

// Workers returns how many workers take closures now.
func (c *Coordinator) Workers() int {
	workers, _ := c.group().Coordinator().Capacity()
	return workers
}

// Slots returns how many long closures the workers run at once.
func (c *Coordinator) Slots() int {
	_, slots := c.group().Coordinator().Capacity()
	return slots
}

// Logger returns the coordinator's log.
func (c *Coordinator) Logger() *zap.Logger { return c.group().Coordinator().Log() }
