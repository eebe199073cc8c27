package ps_test

import (
	"context"
	"fmt"
	"log"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

// nudge gives id 7 two gradients, and id 9 one.
var nudge = closure.Register("nudge", func(ctx context.Context, items ps.Table) (struct{}, error) {
	return struct{}{}, items.Push(ctx, []uint64{7, 9, 7}, []float32{1, 0, 0, 1, 2, 0})
})

func ExampleTable() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, c *coordinator.Coordinator) error {
		items, err := c.Table(ctx, "items", 2, ps.SGD(0.5), ps.Constant(1))
		if err != nil {
			return err
		}
		if _, err := coordinator.Schedule(ctx, c, nudge, items); err != nil {
			return err
		}
		if err := c.Join(ctx); err != nil {
			return err
		}
		ids := []uint64{7, 9, 1000}
		training, err := items.Pull(ctx, ids)
		if err != nil {
			return err
		}
		scoring, err := items.Lookup(ctx, ids)
		fmt.Println("pulled:   ", training)
		fmt.Println("looked up:", scoring)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// pulled:    [-0.5 1 1 0.5 1 1]
	// looked up: [-0.5 1 1 0.5 0 0]
}

type biasArgs struct {
	Bias ps.Dense
	Seen ps.Counter
}

// learnBias makes one push, which holds a gradient and the count of its examples.
var learnBias = closure.Register("learnBias", func(ctx context.Context, a biasArgs) (struct{}, error) {
	return struct{}{}, ps.Do(ctx, a.Bias.PushOp([]float32{-1, 2}), a.Seen.AddOp(32))
})

func ExampleDo() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, c *coordinator.Coordinator) error {
		bias, err := c.Dense(ctx, "bias", 2, ps.SGD(0.5))
		if err != nil {
			return err
		}
		seen, err := c.Counter(ctx, "seen")
		if err != nil {
			return err
		}
		args := func(int) biasArgs { return biasArgs{bias, seen} }
		if err := coordinator.RunPass(ctx, c, coordinator.Pass{Name: "learn", Pieces: 10}, learnBias, args, nil); err != nil {
			return err
		}
		weights, count := make([]float32, 2), int64(0)
		err = ps.Do(ctx, bias.LookupOp(weights), seen.ValueOp(&count))
		fmt.Println(weights, "after", count, "examples")
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [5 -10] after 320 examples
}

func ExampleKeys() {
	var keys ps.Keys
	keys.Reset([]uint64{7, 9, 7, 7})
	fmt.Println(keys.Len(), "rows travel")
	for i, row := range keys.Index() {
		fmt.Println("example", i, "uses the row of id", keys.IDs()[row])
	}
	// Output:
	// 2 rows travel
	// example 0 uses the row of id 7
	// example 1 uses the row of id 9
	// example 2 uses the row of id 7
	// example 3 uses the row of id 7
}
