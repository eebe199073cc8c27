package coordinator_test

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/jobtest"
)

func TestAGroupThatAnOutageEndsIsKept(t *testing.T) {
	outage := fault.Because(fault.StorageOutage, codes.Aborted, "the store is away")
	jobtest.Run(t, jobtest.Config(t, 1, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		for name, end := range map[string]struct {
			// The group's context ends with cause, if that is set, and the group returns err.
			cause, err error
			kept       bool
		}{
			"own":     {nil, outage, true},
			"sibling": {outage, context.Canceled, true},
			"other":   {errors.New("bad data"), context.Canceled, false},
		} {
			inner, cancel := context.WithCancelCause(ctx)
			err := c.Group(inner, name, func(g *coordinator.Coordinator) error {
				jobtest.Check(coordinator.NewState[int](g, "step").Store(ctx, 1))
				if end.cause != nil {
					cancel(end.cause)
				}
				return end.err
			})
			cancel(nil)
			jobtest.Check(c.Group(ctx, name, func(g *coordinator.Coordinator) error {
				_, kept, unread := coordinator.NewState[int](g, "step").Load()
				if kept != end.kept || !errors.Is(err, end.err) {
					t.Errorf("%s: the group gave %v, and kept is %v", name, err, kept)
				}
				return unread
			}))
		}
	})
}
