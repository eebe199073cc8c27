package train

import (
	"context"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/nn"
)

// readOp makes a read of a table, as [ps.Table.PullOp] does.
type readOp func(ps.Table, *ps.Keys, []float32) ps.Op

// readTables sends the ops that wait, with reads of the keys' rows, and gives the tables their weights.
func (s *stepper) readTables(ctx context.Context, all variables, keys *ps.Keys, read readOp) error {
	apart := all.apart()
	for i, v := range all {
		if v.Joint != nil {
			s.ops = append(s.ops, read(*v.Joint, keys, s.joint.reserve(keys.Len()*v.Joint.Width())))
		} else if v.Table != nil && apart {
			s.ops = append(s.ops, read(*v.Table, keys, s.Parameters[i].Value))
		}
	}
	if err := s.flush(ctx); err != nil || apart {
		return err
	}
	s.joint.split(s.Parameters, keys.Len())
	return nil
}

// queueDense adds a read of each dense variable to the ops that wait.
func (s *stepper) queueDense(all variables, read func(ps.Dense, []float32) ps.Op) {
	for i, v := range all {
		if v.Dense != nil {
			s.ops = append(s.ops, read(*v.Dense, s.Parameters[i].Value))
		}
	}
}

// queuePush adds the gradients to the ops that wait.
func (s *stepper) queuePush(all variables, keys *ps.Keys) {
	apart := all.apart()
	for i, v := range all {
		switch {
		case v.Dense != nil:
			s.ops = append(s.ops, v.Dense.PushOp(s.Parameters[i].Grad))
		case v.Joint != nil:
			s.ops = append(s.ops, v.Joint.PushOp(keys, s.joint.join(s.Parameters, keys.Len(), v.Joint.Width())))
		case apart:
			s.ops = append(s.ops, v.Table.PushOp(keys, s.Parameters[i].Grad))
		}
	}
}

// jointRows holds a batch's rows of the joint table. Each has the network's tables side by side, and the network wants them apart.
type jointRows struct {
	// A step's push travels with the next one's pull, so each has its own memory.
	pulled, pushed []float32
}

// reserve returns room to read that many floats into.
func (j *jointRows) reserve(floats int) []float32 {
	j.pulled = compute.Resize(j.pulled, floats)
	return j.pulled
}

// split gives each table its weights, from the rows that were read.
func (j *jointRows) split(parameters []*nn.Parameter, keys int) {
	if keys == 0 {
		return
	}
	columns := j.pulled
	for _, p := range parameters {
		if p.Table {
			from := kernel.Strided{Data: columns, Stride: len(j.pulled) / keys}
			kernel.CopyStrided(kernel.Strided{Data: p.Value, Stride: p.Size()}, from, keys, p.Size())
			columns = columns[p.Size():]
		}
	}
}

// join returns the tables' gradients as rows of that width.
func (j *jointRows) join(parameters []*nn.Parameter, keys, width int) []float32 {
	j.pushed = compute.Resize(j.pushed, keys*width)
	columns := j.pushed
	for _, p := range parameters {
		if p.Table && keys > 0 {
			kernel.CopyStrided(kernel.Strided{Data: columns, Stride: width}, kernel.Strided{Data: p.Grad, Stride: p.Size()}, keys, p.Size())
			columns = columns[p.Size():]
		}
	}
	return j.pushed
}
