package coordinator_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

var cube = closure.Register("cube", func(_ context.Context, x int) (int, error) { return x * x * x, nil })

var countPiece = closure.Register("countPiece", func(ctx context.Context, pieces ps.Counter) (struct{}, error) {
	return struct{}{}, pieces.Add(ctx, 1)
})

func ExampleSchedule() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, c *coordinator.Coordinator) error {
		var cubes []*closure.Remote[int]
		for x := 1; x <= 3; x++ {
			remote, err := coordinator.Schedule(ctx, c, cube, x)
			if err != nil {
				return err
			}
			cubes = append(cubes, remote)
		}
		for _, remote := range cubes {
			result, err := remote.Fetch(ctx)
			if err != nil {
				return err
			}
			fmt.Println(result)
		}
		return c.Join(ctx)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 1
	// 8
	// 27
}

// The job runs twice in one folder. The second time, the pass has nothing left to do.
func ExampleRunPass() {
	program := func(ctx context.Context, c *coordinator.Coordinator) error {
		pieces, err := c.Counter(ctx, "pieces")
		if err != nil {
			return err
		}
		args := func(int) ps.Counter { return pieces }
		if err := coordinator.RunPass(ctx, c, coordinator.Pass{Name: "count", Pieces: 100}, countPiece, args, nil); err != nil {
			return err
		}
		count, err := pieces.Value(ctx)
		if err != nil {
			return err
		}
		fmt.Println(count, "pieces; resumed:", c.Resumed() != "")
		return c.Checkpoint(ctx)
	}
	runTwice(program)
	// Output:
	// 100 pieces; resumed: false
	// 100 pieces; resumed: true
}

func ExampleGather() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, c *coordinator.Coordinator) error {
		return coordinator.Gather(ctx, c, coordinator.Pass{Name: "cubes", Pieces: 3}, cube,
			func(piece int) int { return piece + 2 },
			func(piece, result int) error {
				fmt.Println("piece", piece, "gave", result)
				return nil
			})
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// piece 0 gave 8
	// piece 1 gave 27
	// piece 2 gave 64
}

func ExampleNewState() {
	runTwice(func(ctx context.Context, c *coordinator.Coordinator) error {
		best := coordinator.NewState[float64](c, "best score")
		score, found, err := best.Load()
		if err != nil {
			return err
		}
		fmt.Println(score, found)
		if err := best.Store(ctx, 0.93); err != nil {
			return err
		}
		return c.Checkpoint(ctx)
	})
	// Output:
	// 0 false
	// 0.93 true
}

func ExampleCoordinator_Group() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, c *coordinator.Coordinator) error {
		for _, width := range []int{0, 8} {
			err := c.Group(ctx, fmt.Sprint("width ", width), func(trial *coordinator.Coordinator) error {
				_, err := trial.Table(ctx, "items", width, ps.Adagrad(0.05))
				return err
			})
			fmt.Println("width", width, "failed:", err != nil)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// width 0 failed: true
	// width 8 failed: false
}

// runTwice runs a job, and then resumes it.
func runTwice(program job.Program) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	config := job.Defaults()
	config.Out = dir
	for range 2 {
		if err := job.InProcess(context.Background(), config, program); err != nil {
			fmt.Println(err)
		}
	}
}
