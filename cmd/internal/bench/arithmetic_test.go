package bench

import (
	"bytes"
	"compress/gzip"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute/kernel"
)

// writeStripes returns a folder of noisy images in which one bright row gives the class.
func writeStripes(t *testing.T, count int) string {
	t.Helper()
	folder, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	for _, split := range []string{"train", "t10k"} {
		pixels, labels := make([]byte, imageHeader), make([]byte, labelHeader)
		for range count {
			class := random.IntN(classes)
			labels = append(labels, byte(class))
			for i := range pixelsPerImage {
				pixels = append(pixels, byte(random.IntN(50)))
				if i/28 == class {
					pixels[len(pixels)-1] = 255
				}
			}
		}
		for name, content := range map[string][]byte{"-images-idx3-ubyte.gz": pixels, "-labels-idx1-ubyte.gz": labels} {
			var packed bytes.Buffer
			writer, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
			_, _ = writer.Write(content)
			writer.Close()
			if err := os.WriteFile(filepath.Join(folder, split+name), packed.Bytes(), 0o666); err != nil {
				t.Fatal(err)
			}
		}
	}
	return folder
}

func TestIDsFollowZipf(t *testing.T) {
	counts := map[uint64]float64{}
	for _, id := range slices.Concat(sparseBatches(1, 8)...) {
		counts[id] += 1.0 / (8 * batchIDs)
	}
	// This is the sum of k^-1.1 up to a million.
	const total = 8.0726
	for _, rank := range []uint64{0, 1, 9} {
		if got, want := counts[rowOf(rank)], math.Pow(float64(rank+1), -1.1)/total; math.Abs(got/want-1) > 0.06 {
			t.Errorf("rank %d has a share of %v, want %v", rank, got, want)
		}
	}
}

func TestSparseGradientSumsOverRepeats(t *testing.T) {
	ids, trainer := sparseBatches(1, 1)[0], newSparseTrainer()
	l, repeats := &trainer.lookups[0], map[uint64]float64{}
	for _, id := range ids {
		repeats[id]++
	}
	step := func() {
		l.reset(ids, tableWidth)
		for i := range l.rows {
			l.rows[i] = float32(1 + i%7)
		}
		trainer.differentiate(l)
	}
	if allocations := testing.AllocsPerRun(1, step); allocations != 0 {
		t.Errorf("a step allocates %v times", allocations)
	}
	for i, got := range l.grad {
		if want := 0.01 * float64(l.rows[i]) * repeats[l.keys.IDs()[i/tableWidth]]; math.Abs(float64(got)/want-1) > 1e-3 {
			t.Fatalf("gradient %d is %v, want %v", i, got, want)
		}
	}
}

func randomDeepFM() (*deepFM, *lookup, clickBatch) {
	random, m := rand.New(rand.NewPCG(1, 2)), newDeepFM()
	batch, l := clickBatches(random, 1)[0], &m.lookups[0]
	m.randomize(random)
	l.reset(batch.ids, ctrWidth)
	for i := range l.rows {
		l.rows[i] = float32(0.1 * random.NormFloat64())
	}
	return m, l, batch
}

func TestDeepFMFollowsItsFormula(t *testing.T) {
	m, l, batch := randomDeepFM()
	m.loss(l, batch)
	for _, example := range []int{0, 1, tableBatch - 1} {
		var input []float32
		var want float32
		for _, key := range l.keys.Index()[example*fields:][:fields] {
			row := l.rows[key*ctrWidth:][:ctrWidth]
			for earlier := range slices.Chunk(input, tableWidth) {
				want += kernel.Dot(earlier, row)
			}
			input, want = append(input, row[:tableWidth]...), want+row[tableWidth]
		}
		want += m.Forward(append(input, batch.numeric[example*numericColumns:][:numericColumns]...))[0]
		if got := m.logits[example]; math.Abs(float64(got-want)) > 1e-4 {
			t.Errorf("example %d has the logit %v, want %v", example, got, want)
		}
	}
}

func TestDeepFMGradientsMatchDifferences(t *testing.T) {
	m, l, batch := randomDeepFM()
	m.loss(l, batch)
	m.differentiate(l)
	for name, v := range map[string]struct{ values, grad []float32 }{"rows": {l.rows, l.grad}, "network": {m.weights, m.grad}} {
		// Along the gradient, the slope is its length.
		const stride = 0.005
		length, start := math.Sqrt(float64(kernel.Dot(v.grad, v.grad))), slices.Clone(v.values)
		lossAt := func(distance float64) float64 {
			defer copy(v.values, start)
			kernel.Axpy(v.values, v.grad, float32(distance/length))
			return m.loss(l, batch)
		}
		if slope := (lossAt(stride) - lossAt(-stride)) / (2 * stride); math.Abs(slope/length-1) > 0.005 {
			t.Errorf("%s: the slope is %v, and the gradient's length %v", name, slope, length)
		}
	}
}

func TestEpochsAreFreshShuffles(t *testing.T) {
	const steps = 4
	m := newClassifier(1)
	epoch := func(stream, number int) (examples []uint32) {
		for step := range steps {
			examples = append(examples, m.batch(steps*mlpBatch, stream, number*steps+step)...)
		}
		return examples
	}
	first := epoch(0, 0)
	if distinct := slices.Compact(slices.Sorted(slices.Values(first))); len(distinct) != steps*mlpBatch {
		t.Errorf("an epoch has %d distinct examples", len(distinct))
	}
	if slices.Equal(first, epoch(0, 1)) || slices.Equal(first, epoch(1, 0)) || !slices.Equal(first, epoch(0, 0)) {
		t.Error("the order must follow from the stream and the epoch, and differ with each")
	}
}

func TestPercentile(t *testing.T) {
	samples := []float64{4, 1, 3, 2}
	if median, top := percentile(samples, 50), percentile(samples, 99); median != 2.5 || math.Abs(top-3.97) > 1e-9 {
		t.Errorf("got %v and %v", median, top)
	}
	if median := percentile(append(samples, math.NaN()), 50); !math.IsNaN(median) {
		t.Errorf("a run without a value gave the median %v", median)
	}
}
