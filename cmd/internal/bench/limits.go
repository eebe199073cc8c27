package bench

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/compute/kernel"
)

// addLimit states a figure as a share of what the machine could do at most.
func (f figures) addLimit(name string, limit float64) {
	f["limit_"+name] = limit
	f["share_of_limit"] = f[name] / limit
}

// stepsPerSecond has all cores take that many steps between them. Each core prepares a step of its own, and takes it once to warm up.
func stepsPerSecond(steps int, prepare func() (step func())) float64 {
	cores := runtime.GOMAXPROCS(0)
	each := (steps + cores - 1) / cores
	var prepared []func()
	for range cores {
		step := prepare()
		step()
		prepared = append(prepared, step)
	}
	start := time.Now()
	var running sync.WaitGroup
	for _, step := range prepared {
		running.Go(func() {
			for range each {
				step()
			}
		})
	}
	running.Wait()
	return float64(cores*each) / time.Since(start).Seconds()
}

// filled returns floats whose pages have all been written, since pages that never were would all be one page.
func filled(n int) []float32 { return slices.Repeat([]float32{0.01}, n) }

// copyLimit returns the GB/s of dense if each pull and each push were one copy within a process.
func copyLimit(steps int) float64 {
	return denseGBPerStep() * stepsPerSecond(steps, func() func() {
		weights, buffer := filled(denseShards*shardFloats), filled(shardFloats)
		return func() {
			for shard := range slices.Chunk(weights, shardFloats) {
				kernel.Copy(buffer, shard)
				kernel.Copy(shard, buffer)
			}
		}
	})
}

// products are the matrix products of a network's training step.
type products struct {
	batch  int
	widths []int
	// toInput says that the step needs the gradient of the network's input too.
	toInput bool
}

// limit returns the examples a second if a step were these products and nothing else.
func (p products) limit(steps int) float64 {
	return float64(p.batch) * stepsPerSecond(steps, p.prepare)
}

func (p products) prepare() (step func()) {
	largest := slices.Max(p.widths)
	in, weights, grad := filled(p.batch*largest), filled(largest*largest), filled(p.batch*largest)
	result := filled(max(p.batch, largest) * largest)
	return func() {
		for layer, outputs := range p.widths[1:] {
			inputs := p.widths[layer]
			in, weights, grad := in[:p.batch*inputs], weights[:inputs*outputs], grad[:p.batch*outputs]
			kernel.MatMul(result[:len(grad)], in, weights, p.batch, outputs, inputs)
			kernel.MatMulTA(result[:len(weights)], in, grad, inputs, outputs, p.batch)
			if layer > 0 || p.toInput {
				kernel.MatMulTB(result[:len(in)], grad, weights, p.batch, inputs, outputs)
			}
		}
	}
}
