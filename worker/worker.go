package worker

import (
	"context"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/executor"
)

// Resource is something that each worker opens once for each key, such as a data set.
type Resource[K comparable, V any] struct {
	open func(context.Context, K) (V, error)
}

// NewResource returns a resource, usually for a package-level variable. The
// context of open is that of the first closure to ask, so a value must not keep it.
//
// A worker holds its 64 most recently used values, and any that a running
// closure has asked for. It closes an io.Closer when it drops it or leaves the job.
func NewResource[K comparable, V any](open func(ctx context.Context, key K) (V, error)) *Resource[K, V] {
	return &Resource[K, V]{open}
}

// Get returns this worker's value for a key. Closures that run at once share
// it. An error is not kept: the next call tries again.
func (r *Resource[K, V]) Get(ctx context.Context, key K) (V, error) {
	var none V
	attempt, err := executor.AttemptOf(ctx)
	if err != nil {
		return none, err
	}
	type name struct {
		resource *Resource[K, V]
		key      K
	}
	opened, err := attempt.Resource(ctx, name{r, key}, func() (any, error) { return r.open(ctx, key) })
	if err != nil {
		return none, err
	}
	value, _ := opened.(V)
	return value, nil
}

// Cached returns the value that this worker keeps under a key, or else loads it
// and keeps it within the worker's memory budget. A key must mean the same
// value for the whole job, and values must not be changed.
//
// A closure that is scheduled with the key as its locality can be routed to a worker that has it.
func Cached[V interface{ Bytes() int }](ctx context.Context, key string, load func() (V, error)) (V, error) {
	attempt, err := executor.AttemptOf(ctx)
	if err != nil {
		var none V
		return none, err
	}
	if value, ok := attempt.Cache().Get(key).(V); ok {
		return value, nil
	}
	defer attempt.Reading()()
	value, err := load()
	if err == nil {
		attempt.Cache().Put(key, value, value.Bytes())
	}
	return value, err
}

// Logger returns the worker's log. Outside a closure it returns one that drops everything.
func Logger(ctx context.Context) *zap.Logger {
	if attempt, err := executor.AttemptOf(ctx); err == nil {
		return attempt.Log()
	}
	return zap.NewNop()
}
