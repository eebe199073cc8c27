package kernel

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unsafe"
)

func mustPanic(t *testing.T, message string, f func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); !strings.Contains(got, message) {
			t.Errorf("panic = %s, want one with %q", got, message)
		}
	}()
	f()
}

// Each short slice has spare capacity, which a mere reslice would accept.
func TestShortSlicesPanic(t *testing.T) {
	const short = "cannot hold"
	eachSet(t, func(t *testing.T) {
		for _, k := range elementwiseKernels {
			for i := 1; i < k.slices; i++ {
				x := k.operands(9, 1)
				x[i] = x[i][:8]
				mustPanic(t, short, func() { k.run(x) })
			}
		}
		x := make([]float32, 100)
		for _, p := range products {
			mustPanic(t, "c has 5 elements", func() { p.run(x[:5], x, x, x, 2, 3, 4) })
			mustPanic(t, "a has 7 elements", func() { p.run(x, x[:7], x, x, 2, 3, 4) })
			mustPanic(t, "b has 11 elements", func() { p.run(x, x, x[:11], x, 2, 3, 4) })
			mustPanic(t, short, func() { p.run(x, x, x, x, -2, 0, 0) })
			mustPanic(t, short, func() { p.run(x, x, x, x, math.MaxInt/2+1, 4, 4) })
		}
		mustPanic(t, "bias has 2 elements", func() { Affine(x, x, x, x[:2], 2, 3, 4, false) })
		mustPanic(t, short, func() { Dot(x, x[:99]) })
		mustPanic(t, short, func() { ColumnSums(x[:2], x, 2, 3) })
		mustPanic(t, short, func() { ColumnSums(x, x[:5], 2, 3) })
		mustPanic(t, short, func() { Gather(x[:5], x, []uint32{0, 0}, 3) })
		mustPanic(t, short, func() { ScatterAdd(x, x[:5], []uint32{0, 0}, 3) })
		mustPanic(t, short, func() { Gather(x, x, nil, -1) })
	})
}

// AllocsPerRun rounds down, which forgives the workspaces that the race detector makes a pool drop.
func TestNothingAllocates(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		const n = 20
		a, b, c := make([]float32, n*n), make([]float32, n*n), make([]float32, n*n)
		calls := map[string]func(){"the rest": func() {
			var row [n]float32
			Gather(row[:], a, []uint32{3}, n)
			ScatterAdd(c, row[:], []uint32{3}, n)
			ColumnSums(row[:], a, n, n)
			AllFinite([]float32{Dot(row[:], b)})
			Prefetch(unsafe.Pointer(&row), 200)
			Prefetch(nil, 1)
		}}
		for _, p := range products {
			calls[p.name] = func() { p.run(c, a, b, b, n, n, n) }
		}
		for _, k := range elementwiseKernels {
			x := k.operands(n, 1)
			calls[k.name] = func() { k.run(x) }
		}
		for name, call := range calls {
			if allocations := testing.AllocsPerRun(100, call); allocations != 0 {
				t.Errorf("%s allocates %g times a call", name, allocations)
			}
		}
	})
}

func TestUse(t *testing.T) {
	defer pinned.Store(pinned.Load())
	have := available()
	best := have[len(have)-1]
	if Active() != best {
		t.Errorf("started with %s, want %s", Active(), best)
	}
	for _, name := range append(slices.Clone(setNames), "sse", "") {
		before, err := Active(), Use(name)
		if slices.Contains(have, name) {
			if err != nil || Active() != name {
				t.Errorf("Use(%q) = %v, and %s is active", name, err, Active())
			}
		} else if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", name)) || Active() != before {
			t.Errorf("Use(%q) = %v, and %s is active; want a refusal that names it", name, err, Active())
		}
	}
	pinned.Store(int32(plain))
	if err := Use("auto"); err != nil || Active() != best {
		t.Errorf("Use(auto) = %v, and %s is active; want %s", err, Active(), best)
	}
}
