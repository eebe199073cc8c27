// Command regression fits a line to generated points on a local cluster.
//
//	go run ./examples/regression --workers 4 --out fit
//
// Kill any of its processes while it runs. The count at the end is still exact.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

const batch = 100

var pieces = flag.Int("pieces", 2000, "how many batches to train on")

type stepArgs struct {
	Line  ps.Dense // Slope and intercept.
	Seen  ps.Counter
	Piece uint64
}

// step may run twice for a piece. It sees the same points each time, and its push counts once.
var step = closure.Register("step", func(ctx context.Context, a stepArgs) (struct{}, error) {
	line, err := a.Line.Pull(ctx)
	if err != nil {
		return struct{}{}, err
	}
	points := rand.New(rand.NewPCG(a.Piece, 0))
	gradient := make([]float32, 2)
	for range batch {
		x := float32(points.NormFloat64())
		y := 3*x - 1 + 0.1*float32(points.NormFloat64())
		miss := (line[0]*x + line[1] - y) / batch
		gradient[0] += miss * x
		gradient[1] += miss
	}
	return struct{}{}, ps.Do(ctx, a.Line.PushOp(gradient), a.Seen.AddOp(batch))
})

func fit(ctx context.Context, c *coordinator.Coordinator) error {
	line, err := c.Dense(ctx, "line", 2, ps.SGD(0.01))
	if err != nil {
		return err
	}
	seen, err := c.Counter(ctx, "seen")
	if err != nil {
		return err
	}
	args := func(piece int) stepArgs { return stepArgs{line, seen, uint64(piece)} }
	if err := coordinator.RunPass(ctx, c, coordinator.Pass{Name: "fit", Pieces: *pieces}, step, args, nil); err != nil {
		return err
	}
	var count int64
	weights := make([]float32, 2)
	if err := ps.Do(ctx, line.PullOp(weights), seen.ValueOp(&count)); err != nil {
		return err
	}
	fmt.Printf("y = %.1fx %+.1f from %d points\n", weights[0], weights[1], count)
	return nil
}

func main() { job.Main(fit) }
