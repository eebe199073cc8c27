package ps

import (
	"context"

	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/variable"
)

// Counter is an exact integer. Added to in the same push as a gradient, it counts what was applied.
type Counter variable.Handle

// Name returns the name that the counter was declared with.
func (c Counter) Name() string { return variable.Handle(c).Name() }

// Add adds n, which may be negative.
func (c Counter) Add(ctx context.Context, n int64) error { return Do(ctx, c.AddOp(n)) }

// Value returns the sum so far.
func (c Counter) Value(ctx context.Context) (int64, error) {
	var value int64
	err := Do(ctx, c.ValueOp(&value))
	return value, err
}

// AddOp is Add for [Do].
func (c Counter) AddOp(n int64) Op {
	return Op{client.Op{Variable: variable.Handle(c), Kind: frame.Push, Amount: n}}
}

// ValueOp is Value for [Do].
func (c Counter) ValueOp(into *int64) Op {
	return Op{client.Op{Variable: variable.Handle(c), Kind: frame.Pull, Count: into}}
}

// MarshalBinary lets the handle travel in a closure's arguments.
func (c Counter) MarshalBinary() ([]byte, error) { return variable.Handle(c).Marshal(), nil }

// UnmarshalBinary undoes MarshalBinary.
func (c *Counter) UnmarshalBinary(data []byte) error { return (*variable.Handle)(c).Unmarshal(data) }
