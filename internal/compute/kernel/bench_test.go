package kernel

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// BenchmarkLayer times the three products of a dense layer, named batch×inputs×outputs. Besides
// the mean it reports the fastest call, which other work on the machine disturbs least.
func BenchmarkLayer(b *testing.B) {
	f := &fixture{Rand: rand.New(rand.NewPCG(1, 1))}
	for _, layer := range [][3]int{
		{128, 784, 256}, {128, 256, 128}, {128, 128, 10},
		{256, 784, 256}, {256, 256, 128},
		{1024, 429, 256}, {1024, 256, 128}, {1024, 128, 1},
		{128, 100, 64}, {128, 64, 32}, {128, 32, 1},
	} {
		batch, in, out := layer[0], layer[1], layer[2]
		matrix := func(rows, cols int) []float32 {
			x := make([]float32, rows*cols)
			for i := range x {
				x[i] = f.normal()
			}
			return x
		}
		x, w, bias, dy := matrix(batch, in), matrix(in, out), matrix(1, out), matrix(batch, out)
		y, dw, dx := matrix(batch, out), matrix(in, out), matrix(batch, in)
		run := func(name string, product func()) {
			b.Run(fmt.Sprintf("%dx%dx%d/%s", batch, in, out, name), func(b *testing.B) {
				best := time.Hour
				for b.Loop() {
					start := time.Now()
					product()
					best = min(best, time.Since(start))
				}
				b.ReportMetric(float64(2*batch*in*out)/float64(best.Nanoseconds()), "best-GFLOP/s")
			})
		}
		run("forward", func() { Affine(y, x, w, bias, batch, out, in, true) })
		run("weights", func() { MatMulTA(dw, x, dy, in, out, batch) })
		run("inputs", func() { MatMulTB(dx, dy, w, batch, in, out) })
	}
}

// BenchmarkElementwise walks over 2²⁰ floats, one row of the given width a call.
func BenchmarkElementwise(b *testing.B) {
	const total = 1 << 20
	for _, k := range elementwiseKernels {
		for _, width := range []int{1, 8, 16, 17, total} {
			b.Run(fmt.Sprintf("%s/%d", k.name, width), func(b *testing.B) {
				all, row := k.operands(total, 1), make([][]float32, k.slices)
				if k.slices == 1 {
					all = k.operands(total, 0) // repeated scaling would end in denormals
				}
				offset := 0
				for b.Loop() {
					if offset+width > total {
						offset = 0
					}
					for i := range row {
						row[i] = all[i][offset : offset+width]
					}
					k.run(row)
					offset += width
				}
			})
		}
	}
}

// BenchmarkRows moves 1024×26 random rows of 16 floats from and to a 64 MiB table.
func BenchmarkRows(b *testing.B) {
	const rows, width, count = 1 << 20, 16, 1024 * 26
	table, batch := make([]float32, rows*width), make([]float32, count*width)
	Add(table, table) // gives the table real pages
	index := make([]uint32, 64*count)
	for i := range index {
		index[i] = rand.Uint32N(rows)
	}
	run := func(name string, move func(index []uint32)) {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				move(index[i%64*count:][:count])
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/row")
		})
	}
	run("Gather", func(index []uint32) { Gather(batch, table, index, width) })
	run("ScatterAdd", func(index []uint32) { ScatterAdd(table, batch, index, width) })
}
