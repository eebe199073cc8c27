package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/ps"
)

const (
	// heavyFloats gives each of two partitions 17 MiB, which is more than gRPC's window and less than an arena.
	heavyFloats = 2 * 17 << 20 / 4
	// tornAt is how much of each arena stays writable in a step that tears its frame.
	tornAt = 8 << 20
)

type heavyArgs struct {
	Weights  ps.Dense
	Pushes   ps.Counter
	Step     script.Step
	Piece    int
	InRounds bool
}

// heavyStep pushes once. In rounds its gradient depends on the weights. Otherwise it is whole numbers, whose sum is the
// same in any order. If the step is held, it waits between its pull and its push.
var heavyStep = closure.Register("heavy", func(ctx context.Context, a heavyArgs) (struct{}, error) {
	gradient, err := a.Weights.Pull(ctx)
	if err != nil {
		return struct{}{}, err
	}
	if !a.InRounds {
		clear(gradient)
	}
	for i := range gradient {
		gradient[i] += float32(i%7 + a.Piece)
	}
	if a.Step.Gate != "" && a.Piece >= a.Step.HoldFrom {
		if err := holdHeavy(ctx, a); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, ps.Do(ctx, a.Pushes.AddOp(1), a.Weights.PushOp(gradient))
})

// holdHeavy waits at the gate Before. Only the first attempt tears its frame, which it knows by being the one to create a folder.
func holdHeavy(ctx context.Context, a heavyArgs) error {
	arrival := script.Arrival{Gate: script.Before, Piece: a.Piece}
	if a.Step.Action == script.Tear && os.Mkdir("torn", 0o777) == nil {
		var err error
		if arrival.Note, err = protectArenas(); err != nil {
			return err
		}
	}
	return script.Wait(ctx, arrival)
}

// protectArenas makes this process's arenas read-only from tornAt on, and lists those addresses.
func protectArenas() (addresses string, _ error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(maps)) {
		if !strings.Contains(line, script.ArenaName) {
			continue
		}
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil {
			return "", err
		}
		start += tornAt
		if _, _, errno := syscall.Syscall(syscall.SYS_MPROTECT, start, end-start, syscall.PROT_READ); errno != 0 {
			return "", errno
		}
		addresses += fmt.Sprintf("%#x ", start)
	}
	return addresses, nil
}

// heavy runs one pass of steps whose frames are too large to be written at once.
func heavy(ctx context.Context, c *coordinator.Coordinator) error {
	args := heavyArgs{Step: batchOf(0).Step, InRounds: *round > 0}
	var errs [2]error
	args.Weights, errs[0] = c.Dense(ctx, "weights", heavyFloats, ps.SGD(0.25), ps.Constant(0))
	args.Pushes, errs[1] = c.Counter(ctx, "pushes")
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	argsOf := func(piece int) heavyArgs {
		return heavyArgs{args.Weights, args.Pushes, args.Step, piece, args.InRounds}
	}
	pass := coordinator.Pass{Name: "heavy", Pieces: *pieces, Round: *round}
	if err := coordinator.RunPass(ctx, c, pass, heavyStep, argsOf, nil); err != nil {
		return err
	}
	var audit script.Audit
	weights := make([]float32, heavyFloats)
	if err := ps.Do(ctx, args.Pushes.ValueOp(&audit.Pushes), args.Weights.PullOp(weights)); err != nil {
		return err
	}
	audit.Model = fmt.Sprintf("%x", sha256.Sum256(compute.Bytes(weights)))
	return json.NewEncoder(os.Stdout).Encode(audit)
}
