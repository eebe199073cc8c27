package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// A trial runs one set's kernels in the interpreter. AVX2 is also tested on real processors, so
// its passing here vouches for the interpreter.
type trial struct {
	*testing.T
	*machine
	*rand.Rand
}

func TestInterpretedKernels(t *testing.T) {
	for _, s := range sets {
		t.Run(s.name, func(t *testing.T) {
			m, err := newMachine(s)
			if err != nil {
				t.Fatal(err)
			}
			r := trial{t, m, rand.New(rand.NewPCG(1, 1))}
			for n := range 2*int(s.full) + 14 {
				r.elementwise(n)
				r.residue(n)
				r.copyResidue(n)
				r.weightedExp(n)
				r.indexed(n+1, 0)
				r.indexed(n+1, 1)
				r.table(n + 1)
			}
			for n := 0; n < 18*int(s.full); n += 5 {
				r.thin(n)
				r.dots(n)
				r.entries(n + 1)
				r.strided(n + 1)
			}
			for cols := 1; cols <= 2*s.panel()+3; cols++ {
				r.pack(cols)
				r.transpose(square+cols%19, square+cols%11)
				for rows := 1; rows <= tileRows; rows++ {
					r.strip(rows, cols, false)
					r.strip(rows, cols, true)
				}
			}
			for name, f := range m.functions {
				for place, i := range f.Instructions() {
					if !m.executed[i] {
						t.Fatalf("%s: instruction %d, %s, never ran", name, place, i.Opcode)
					}
				}
			}
		})
	}
}

var nan = float32(math.NaN())

// whole returns small integers, whose sums of products are exact in any order.
func (r trial) whole(n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(r.IntN(15) - 7)
	}
	return x
}

func (r trial) same(kernel string, got, want []float32) {
	r.Helper()
	for i, w := range want {
		if got[i] != w && (!math.IsNaN(float64(got[i])) || !math.IsNaN(float64(w))) {
			r.Fatalf("%s: element %d of %d is %g, want %g", kernel, i, len(want), got[i], w)
		}
	}
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func flush(x float32) float32 {
	if -flushBelow < x && x < flushBelow {
		return 0
	}
	return x
}

// formulas give each element-wise kernel on one element x of each slice, with the parameters p.
// Converting a product to float32 keeps it from being fused.
var formulas = []struct {
	name    string
	slices  int
	p       []float32
	formula func(x, p []float32)
}{
	{"add", 2, nil, func(x, _ []float32) { x[0] += x[1] }},
	{"axpy", 2, []float32{0.3}, func(x, p []float32) { x[0] += float32(p[0] * x[1]) }},
	{"scale", 2, []float32{0.3}, func(x, p []float32) { x[0] = p[0] * x[1] }},
	{"reluGrad", 2, nil, func(x, _ []float32) {
		if x[1] <= 0 {
			x[0] = 0
		}
	}},
	{"momentum", 3, []float32{0.1, 0.9}, func(x, p []float32) {
		x[1] = flush(float32(p[1]*x[1]) + x[2])
		x[0] = flush(x[0] - float32(p[0]*x[1]))
	}},
	{"adagrad", 3, []float32{0.1, 0.01}, func(x, p []float32) {
		x[1] += float32(x[2] * x[2])
		x[0] = flush(x[0] - p[0]*x[2]/(sqrt(x[1])+p[1]))
	}},
	{"adam", 4, []float32{0.1, 0.9, 0.99, 0.01}, func(x, p []float32) {
		x[1] = flush(float32(p[1]*x[1]) + float32((1-p[1])*x[3]))
		x[2] = flush(float32(p[2]*x[2]) + float32((1-p[2])*x[3]*x[3]))
		x[0] = flush(x[0] - p[0]*x[1]/(sqrt(x[2])+p[3]))
	}},
	{"ftrl", 4, []float32{0.3, 0.8, 0.6, 0.2, 0.7}, func(x, p []float32) {
		n := x[2] + float32(x[3]*x[3])
		z := x[1] + (float32(p[4]*x[3]) - float32((sqrt(n)-sqrt(x[2]))/p[0]*x[0]))
		x[0], x[1], x[2] = (max(-p[2], min(p[2], z))-z)/((p[1]+sqrt(n))/p[0]+p[3]), z, n
		if -p[2] <= z && z <= p[2] {
			x[0] = 0
		}
	}},
}

func (r trial) elementwise(n int) {
	for _, k := range formulas {
		var got, want [][]float32
		var args []any
		for range k.slices {
			x := make([]float32, n)
			for i := range x {
				x[i] = float32(r.NormFloat64()+1) * []float32{1, 1, 1, 1, 1, 0, flushBelow, nan}[r.IntN(8)]
			}
			got, want, args = append(got, x), append(want, slices.Clone(x)), append(args, x)
		}
		for _, p := range k.p {
			args = append(args, p)
		}
		r.call(k.name, args...)
		x := make([]float32, k.slices)
		for i := range n {
			for s := range x {
				x[s] = want[s][i]
			}
			k.formula(x, k.p)
			for s := range x {
				want[s][i] = x[s]
			}
		}
		for s := range got {
			r.same(k.name, got[s], want[s])
		}
	}
}

func (r trial) residue(n int) {
	for bad := -1; bad < n; bad++ {
		x, want := r.whole(n), float32(0)
		if bad >= 0 {
			x[bad], want = float32(math.Inf(1)), nan
		}
		r.same("residue", []float32{math.Float32frombits(uint32(r.call("residue", x)))}, []float32{want})
	}
}

// indexed ends its indices with one that is out of range, if undone is 1.
func (r trial) indexed(width, undone int) {
	const rows, good = 5, lookahead + 3
	index := make([]uint32, good)
	table, batch := r.whole(rows*width), r.whole(good*width)
	var gathered []float32
	summed := slices.Clone(table)
	for i := range index {
		row := r.IntN(rows)
		index[i] = uint32(row)
		gathered = append(gathered, table[row*width:][:width]...)
		for j := range width {
			summed[row*width+j] += batch[i*width+j]
		}
	}
	index = append(index, rows)[:good+undone]
	check := func(kernel string, dst, src, want []float32) {
		if got := r.call(kernel, dst, src, index, width, rows); got != uint64(undone) {
			r.Fatalf("%s left %d rows undone, want %d", kernel, got, undone)
		}
		r.same(kernel, dst, want)
	}
	check("gather", r.whole(good*width), table, gathered)
	check("scatterAdd", table, batch, summed)
}

func (r trial) thin(n int) {
	const rows, step = 3, 2
	matrix, across, down := r.whole(rows*n), r.whole(n), r.whole(rows*step)
	perRow, perColumn := make([]float32, rows), make([]float32, n)
	for i, x := range matrix {
		perRow[i/n] += x * across[i%n]
		perColumn[i%n] += x * down[i/n*step]
	}
	got := r.whole(rows)
	r.call("matVec", got, matrix, across)
	r.same("matVec", got, perRow)
	got = r.whole(n)
	r.call("vecMat", got, down, matrix, rows, step)
	r.same("vecMat", got, perColumn)
}

// matrix ends at its last element, so that the interpreter catches any access beyond it.
func (r trial) matrix(rows, cols, ld int) []float32 { return r.whole((rows-1)*ld + cols) }

func (r trial) pack(cols int) {
	const rows = 3
	panel, ld := r.panel(), cols+2
	stride := rows*panel + 5
	src, dst := r.matrix(rows, cols, ld), r.whole((cols+panel-1)/panel*stride)
	r.call("pack", dst, src, rows, cols, ld, stride)
	for i := range rows {
		for j := 0; j < cols; j += panel {
			r.same("pack", dst[j/panel*stride+i*panel:], src[i*ld+j:][:min(panel, cols-j)])
		}
	}
}

func (r trial) transpose(rows, cols int) {
	ldDst, ldSrc := rows+1, cols+3
	src, dst := r.matrix(rows, cols, ldSrc), r.matrix(cols, rows, ldDst)
	want := slices.Clone(dst)
	for i := range rows {
		for j := range cols {
			want[j*ldDst+i] = src[i*ldSrc+j]
		}
	}
	r.call("transpose", dst, src, rows, cols, ldDst, ldSrc)
	r.same("transpose", dst, want)
}

func (r trial) strip(rows, cols int, transposed bool) {
	k, panel := 1+r.IntN(2*unroll+1), r.panel()
	ldc, lda, ldb, ldStart, panelStride := cols+1, k+2, cols+3, r.IntN(2)*(cols+4), panel
	if packed := r.IntN(2) == 0; packed {
		ldb, panelStride = panel, k*panel+5
	}
	inB := func(p, j int) int { return j/panel*panelStride + p*ldb + j%panel }
	c, a, b := r.matrix(rows, cols, ldc), r.matrix(rows, k, lda), r.whole(inB(k-1, cols-1)+1)
	name, rowStep, depthStep := "strip", lda, 1
	if transposed {
		lda = rows + 2
		name, rowStep, depthStep, a = "stripTA", 1, lda, r.matrix(k, rows, lda)
	}
	var start []float32
	if cols%3 > 0 {
		start = r.matrix(rows, cols, ldStart)
		start[r.IntN(len(start))] = nan
	}
	relu, want := cols%2 == 0, slices.Clone(c)
	for i := range rows {
		for j := range cols {
			var sum float32
			if start != nil {
				sum = start[i*ldStart+j]
			}
			for p := range k {
				sum += a[i*rowStep+p*depthStep] * b[inB(p, j)]
			}
			if relu {
				sum = max(sum, 0)
			}
			want[i*ldc+j] = sum
		}
	}
	r.call(name, c, a, b, start, rows, cols, k, ldc, lda, ldb, ldStart, panelStride, relu)
	r.same(name, c, want)
}
