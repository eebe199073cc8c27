package closure_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
)

type division struct{ Number, By int }

var divide = closure.Register("divide", func(_ context.Context, d division) (int, error) {
	if d.By == 0 {
		return 0, status.Error(codes.InvalidArgument, "cannot divide by 0")
	}
	return d.Number / d.By, nil
})

func Example() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, c *coordinator.Coordinator) error {
		remote, err := coordinator.Schedule(ctx, c, divide, division{Number: 42, By: 6})
		if err != nil {
			return err
		}
		quotient, err := remote.Fetch(ctx)
		fmt.Println(quotient)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 7
}

func ExampleError() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, c *coordinator.Coordinator) error {
		if _, err := coordinator.Schedule(ctx, c, divide, division{Number: 42}); err != nil {
			return err
		}
		return c.Join(ctx)
	})
	if e, ok := errors.AsType[*closure.Error](err); ok {
		fmt.Println(e.Code, "from a", e.Origin.Role)
		fmt.Println("a server was lost:", errors.Is(err, closure.ErrUnavailable))
	}
	// Output:
	// InvalidArgument from a worker
	// a server was lost: false
}
