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
	handle, err := c.declare(ctx, newTable(name, width), optimizer, options)
	return ps.Table(handle), err
}

func newTable(name string, width int) *pb.Variable {
	return &pb.Variable{Name: name, Kind: pb.Variable_TABLE, Size: uint64(width), Init: &pb.Init{Kind: pb.Init_NORMAL, Scale: 0.01}}
}

// JointTable declares tables that have the same ids, such as a linear weight and an embedding, so that the servers keep one row for them.
// An id then takes less memory, travels once and is looked up once. It returns the joint table, whose row is the rows of the parts end to
// end, and a table for each part.
//
// Pushes go to the joint table, and each part's optimizer takes its columns. A part does all else that a table does. The parts share
// the options, which cannot be starting values, and a row's count of updates. A row exists in all of them or in none, so setting a new row
// in one part gives the others their starting values.
func (c *Coordinator) JointTable(ctx context.Context, name string, parts []ps.Part, options ...ps.Option) (ps.Table, []ps.Table, error) {
	v := &pb.Variable{Name: name, Kind: pb.Variable_TABLE}
	for _, part := range parts {
		table := newTable(part.Name, part.Width)
		variable.Setting(part.Optimizer).Apply(table)
		variable.Setting(part.Start).Apply(table)
		v.Parts = append(v.Parts, table)
		v.Size += table.Size
	}
	joint, err := c.declare(ctx, v, ps.Optimizer{}, options)
	if err != nil {
		return ps.Table{}, nil, err
	}
	var tables []ps.Table
	for _, handle := range variable.PartHandles(v) {
		tables = append(tables, ps.Table(handle))
	}
	return ps.Table(joint), tables, nil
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
