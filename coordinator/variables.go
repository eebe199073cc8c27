package coordinator

import (
	"context"

	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/ps"
)

// Table declares an embedding table with rows of a width. If the group has one of
// that name, as after a restart, it returns that one, or names how the two differ.
func (c *Coordinator) Table(ctx context.Context, name string, width int, optimizer ps.Optimizer, options ...ps.Option) (ps.Table, error) {
	v := &pb.Variable{Name: name, Kind: pb.Variable_TABLE, Size: uint64(width), Init: &pb.Init{Kind: pb.Init_NORMAL, Scale: 0.01}}
	handle, err := c.declare(ctx, v, optimizer, options)
	return ps.Table(handle), err
}

// Dense declares a vector of a length, as Table declares a table.
func (c *Coordinator) Dense(ctx context.Context, name string, length int, optimizer ps.Optimizer, options ...ps.Option) (ps.Dense, error) {
	handle, err := c.declare(ctx, &pb.Variable{Name: name, Kind: pb.Variable_DENSE, Size: uint64(length)}, optimizer, options)
	return ps.Dense(handle), err
}

// Counter declares an integer that starts at 0, as Table declares a table.
func (c *Coordinator) Counter(ctx context.Context, name string) (ps.Counter, error) {
	handle, err := c.group().Declare(ctx, &pb.Variable{Name: name, Kind: pb.Variable_COUNTER, Size: 1})
	return ps.Counter(handle), err
}

func (c *Coordinator) declare(ctx context.Context, v *pb.Variable, optimizer ps.Optimizer, options []ps.Option) (variable.Handle, error) {
	variable.Setting(optimizer).Apply(v)
	for _, option := range options {
		variable.Setting(option).Apply(v)
	}
	return c.group().Declare(ctx, v)
}

// SaveWeights copies the weights of the group's variables to their saved twins, on
// the servers, as when keeping the best epoch. Checkpoints include the twins. A twin of more
// than 32 MiB, or one that there is no memory for, is kept on the servers' disk and is slower to read.
func (c *Coordinator) SaveWeights(ctx context.Context) error { return c.group().Save(ctx) }
