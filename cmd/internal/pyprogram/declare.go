package pyprogram

import (
	"context"

	"github.com/muster/muster/ps"
)

// declaration describes a variable. Its optimizer's numbers and its start's are in the order of the functions of package ps.
type declaration struct {
	Kind, Name       string
	Size             int
	Optimizer, Start struct {
		Kind    string
		Numbers [4]number
	}
	AdmitAfter   int   `json:"admit_after"`
	EvictAfter   int   `json:"evict_after"`
	MemoryBudget int64 `json:"memory_budget"`
	SaveState    bool  `json:"save_state"`
}

// declare returns the handle of a variable.
func (c *call) declare(ctx context.Context) ([]byte, error) {
	var d declaration
	if err := c.Decode(&d); err != nil {
		return nil, err
	}
	var handle interface{ MarshalBinary() ([]byte, error) }
	var err error
	switch d.Kind {
	case "table":
		handle, err = c.group.Table(ctx, d.Name, d.Size, d.optimizer(), d.options()...)
	case "dense":
		handle, err = c.group.Dense(ctx, d.Name, d.Size, d.optimizer(), d.options()...)
	default:
		handle, err = c.group.Counter(ctx, d.Name)
	}
	if err != nil {
		return nil, err
	}
	return handle.MarshalBinary()
}

func (d declaration) optimizer() ps.Optimizer {
	var n [4]float32
	for i, value := range d.Optimizer.Numbers {
		n[i] = float32(value)
	}
	switch d.Optimizer.Kind {
	case "sgd":
		return ps.SGD(n[0])
	case "momentum":
		return ps.Momentum(n[0], n[1])
	case "adagrad":
		return ps.AdagradWith(n[0], n[1], n[2])
	case "rowwiseadagrad":
		return ps.RowwiseAdagradWith(n[0], n[1], n[2])
	case "adam":
		return ps.AdamWith(n[0], n[1], n[2], n[3])
	case "ftrl":
		return ps.FTRL(n[0], n[1], n[2], n[3])
	}
	return ps.Optimizer{}
}

func (d declaration) options() []ps.Option {
	options := []ps.Option{ps.AdmitAfter(d.AdmitAfter), ps.EvictAfter(d.EvictAfter), ps.MemoryBudget(d.MemoryBudget)}
	switch scale := float32(d.Start.Numbers[0]); d.Start.Kind {
	case "constant":
		options = append(options, ps.Constant(scale))
	case "uniform":
		options = append(options, ps.Uniform(scale))
	case "normal":
		options = append(options, ps.Normal(scale))
	}
	if d.SaveState {
		options = append(options, ps.SaveState())
	}
	return options
}
