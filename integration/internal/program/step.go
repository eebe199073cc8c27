package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/worker"
)

const width, vocabulary = 4, 500

// itemsPerStep makes a step's requests large enough to travel in shared memory.
const itemsPerStep = 256

type variables struct {
	Pushes ps.Counter
	Own    ps.Table
	// The model's gradients depend on its weights, so its bits depend on the order of all updates.
	Items ps.Table
	Bias  ps.Dense
}

func declare(ctx context.Context, c *coordinator.Coordinator) (v variables, err error) {
	var errs [4]error
	v.Pushes, errs[0] = c.Counter(ctx, "pushes")
	v.Own, errs[1] = c.Table(ctx, "own", 1, ps.Momentum(1, 0.5), ps.Constant(0))
	v.Items, errs[2] = c.Table(ctx, "items", width, ps.Adagrad(0.1))
	v.Bias, errs[3] = c.Dense(ctx, "bias", width, ps.Adam(0.01))
	return v, cmp.Or(errs[:]...)
}

func (v variables) audit(ctx context.Context) (script.Audit, error) {
	a, bias, digest := script.Audit{Rows: map[string]int{}}, make([]float32, width), sha256.New()
	err := cmp.Or(
		ps.Do(ctx, v.Pushes.ValueOp(&a.Pushes), v.Bias.PullOp(bias)),
		v.Own.Scan(ctx, func(_ []uint64, rows []float32) error {
			for _, value := range rows {
				a.Rows[fmt.Sprint(value)]++
			}
			return nil
		}),
		v.Items.Scan(ctx, func(ids []uint64, rows []float32) error {
			for i, id := range ids {
				fmt.Fprintf(digest, "%d %x\n", id, rows[i*width:][:width])
			}
			return nil
		}))
	fmt.Fprintf(digest, "%x", bias)
	a.Model = fmt.Sprintf("%x", digest.Sum(nil))
	return a, err
}

type stepArgs struct {
	Variables variables
	Step      script.Step
	Piece     int
}

var step = closure.Register("step", func(ctx context.Context, a stepArgs) (script.Outcome, error) {
	if a.Step.IgnoresCancel {
		ctx = context.WithoutCancel(ctx)
	}
	outcome, err := dataSet.Get(ctx, "data")
	outcome.PID = os.Getpid()
	r := &run{stepArgs: a}
	// Nothing comes between the gate Between and the second push, so a fault there meets a push.
	for _, stage := range []func(context.Context) error{r.gate(script.Before), r.pull, r.push, r.act, r.gate(script.Between), r.pushAgain} {
		if err == nil {
			err = stage(ctx)
		}
	}
	return outcome, err
})

// run is one attempt at a step.
type run struct {
	stepArgs
	writes []ps.Op
}

// The function "spare" is what differs between builds.
func init() {
	switch os.Getenv(script.BuildVariable) {
	case script.Lacking:
	case script.Different:
		closure.Register("spare", func(_ context.Context, text string) (string, error) { return text, nil })
	default:
		closure.Register("spare", func(_ context.Context, n int) (int, error) { return n, nil })
	}
}

var opened atomic.Int32

var dataSet = worker.NewResource(func(context.Context, string) (script.Outcome, error) {
	return script.Outcome{Opener: os.Getpid(), Opened: int(opened.Add(1))}, nil
})

func (r *run) gate(gate script.Gate) func(context.Context) error {
	return func(ctx context.Context) error {
		if r.Step.Gate != gate || r.Piece < r.Step.HoldFrom {
			return nil
		}
		if r.Step.Action == script.Spin {
			defer spin()()
		}
		return script.Wait(ctx, script.Arrival{Gate: gate, Piece: r.Piece})
	}
}

func spin() (stop func()) {
	var stopped atomic.Bool
	var spinning sync.WaitGroup
	for range runtime.NumCPU() {
		spinning.Go(func() {
			for !stopped.Load() {
			}
		})
	}
	return func() {
		stopped.Store(true)
		spinning.Wait()
	}
}

func (r *run) pull(ctx context.Context) error {
	v, random := r.Variables, rand.New(rand.NewPCG(uint64(r.Piece), 0))
	ownIDs, itemIDs := make([]uint64, script.RowsPerStep), make([]uint64, itemsPerStep)
	for i := range ownIDs {
		ownIDs[i] = uint64(r.Piece*script.RowsPerStep + i)
	}
	for i := range itemIDs {
		itemIDs[i] = random.Uint64N(vocabulary)
	}
	var own, items ps.Keys
	own.Reset(ownIDs)
	items.Reset(itemIDs)
	rows, bias, biasGradient := make([]float32, items.Len()*width), make([]float32, width), make([]float32, width)
	if err := ps.Do(ctx, v.Items.PullOp(&items, rows), v.Bias.PullOp(bias)); err != nil {
		return err
	}
	for i := range rows {
		rows[i] += bias[i%width] - random.Float32()
		biasGradient[i%width] += rows[i]
	}
	r.writes = []ps.Op{
		v.Pushes.AddOp(1), v.Own.PushOp(&own, slices.Repeat([]float32{-1}, own.Len())),
		v.Items.PushOp(&items, rows), v.Bias.PushOp(biasGradient),
	}
	return nil
}

func (r *run) push(ctx context.Context) error { return ps.Do(ctx, r.writes...) }

func (r *run) pushAgain(ctx context.Context) error {
	err := r.push(ctx)
	if !r.Step.IgnoresCancel {
		return err
	}
	arrival := script.Arrival{Gate: script.Pushed, Piece: r.Piece}
	if err != nil {
		arrival.Note = err.Error()
	}
	return cmp.Or(err, script.Wait(ctx, arrival))
}

func (r *run) act(ctx context.Context) error {
	switch r.Step.Action {
	case script.Fail:
		return errors.New("the record makes no sense")
	case script.Panic:
		panic("the step lost its head")
	case script.Exit:
		os.Exit(3)
	case script.Diverge:
		return r.Variables.Bias.Push(ctx, slices.Repeat([]float32{float32(math.NaN())}, width))
	case script.CallService:
		plain := grpc.WithTransportCredentials(insecure.NewCredentials())
		conn, err := grpc.NewClient("passthrough:///"+r.Step.Service, plain, grpc.WithNoProxy())
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.Invoke(ctx, "/features.Store/Get", &emptypb.Empty{}, &emptypb.Empty{})
	}
	return nil
}
