package jobtest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/testkit"
)

// Body is a closure written inline. It reaches its worker by number, since they share a process.
type Body = func(ctx context.Context, n int) (int, error)

// Call is the argument of [Inline].
type Call struct {
	Body uint64
	N    int
}

var (
	bodies   sync.Map
	lastBody atomic.Uint64
)

// Inline runs the body that its argument names.
var Inline = closure.Register("jobtest.inline", func(ctx context.Context, call Call) (int, error) {
	body, _ := bodies.Load(call.Body)
	return body.(Body)(ctx, call.N)
})

// Calls returns the arguments with which [Inline] runs a body on each number.
func Calls(body Body) func(n int) Call {
	number := lastBody.Add(1)
	bodies.Store(number, body)
	return func(n int) Call { return Call{number, n} }
}

// Start schedules a function that has no result.
func Start(
	ctx context.Context, c *coordinator.Coordinator, f func(context.Context) error, options ...coordinator.Option,
) *closure.Remote[int] {
	call := Calls(func(ctx context.Context, _ int) (int, error) { return 0, f(ctx) })(0)
	return testkit.Must(coordinator.Schedule(ctx, c, Inline, call, options...))
}

// Do runs a function on a worker, and returns what Join does.
func Do(ctx context.Context, c *coordinator.Coordinator, f func(context.Context) error) error {
	Start(ctx, c, f)
	return c.Join(ctx)
}
