package bench

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/nn"
	"github.com/muster/muster/worker"
)

const (
	mlpBatch           = 128
	mlpRate            = 1e-3
	stepsPerEvaluation = 90
	maxEpochs          = 15
)

var mlpLayers = []int{pixelsPerImage, 256, 128, classes}

type mlpArgs struct {
	Weights ps.Dense
	Turn    turn
}

func mlp(o options, config job.Config) int {
	set := registerSet()
	data := worker.NewResource(func(_ context.Context, folder string) (images, error) { return readImages(folder, "train") })
	models := freeList[*classifier]{create: func() *classifier { return newClassifier(o.Seed) }}
	step := closure.Register("bench.mlp", func(ctx context.Context, a mlpArgs) (none, error) {
		training, err := data.Get(ctx, o.Data)
		if err != nil {
			return none{}, err
		}
		model := models.take()
		defer models.give(model)
		return none{}, model.train(ctx, a, training)
	})
	count := closure.Register("bench.count", func(ctx context.Context, _ none) (int, error) {
		training, err := data.Get(ctx, o.Data)
		return len(training.labels), err
	})
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		r := &accuracyRun{model: newClassifier(o.Seed)}
		var err error
		if r.test, err = readImages(o.Data, "t10k"); err != nil {
			return nil, err
		}
		if r.weights, err = c.Dense(ctx, "network", len(r.model.weights), ps.Adam(mlpRate)); err != nil {
			return nil, err
		}
		random := rand.New(rand.NewPCG(o.Seed, math.MaxUint64))
		renew := func() error {
			r.model.randomize(random)
			return runOnce(ctx, c, set, setArgs{r.weights, r.model.weights})
		}
		if err := renew(); err != nil {
			return nil, err
		}
		r.feeder = &feeder[mlpArgs]{options: o, c: c, f: step, args: func(t turn) mlpArgs { return mlpArgs{r.weights, t} }}
		if err := r.feeder.warmUp(ctx); err != nil {
			return nil, err
		}
		counted, err := coordinator.Schedule(ctx, c, count, none{})
		if err != nil {
			return nil, err
		}
		examples, err := counted.Fetch(ctx)
		return func() (figures, error) {
			if err := renew(); err != nil {
				return nil, err
			}
			return r.run(ctx, examples/mlpBatch)
		}, err
	})
}

// accuracyRun is the coordinator's side of training to an accuracy.
type accuracyRun struct {
	feeder  *feeder[mlpArgs]
	weights ps.Dense
	model   *classifier
	test    images
}

// run trains until every figure has a value. Evaluation is off the clock.
func (r *accuracyRun) run(ctx context.Context, stepsPerEpoch int) (figures, error) {
	unknown := math.NaN()
	result := figures{
		"accuracy_at_5_epochs": unknown, "s_to_87": unknown, "steps_to_87": unknown, "s_to_88": unknown, "steps_to_88": unknown,
	}
	first := func(name string, value float64, reached bool) {
		if reached && math.IsNaN(result[name]) {
			result[name] = value
		}
	}
	closures := (stepsPerEvaluation + r.feeder.Steps - 1) / r.feeder.Steps
	seconds, steps := 0.0, 0
	for steps < maxEpochs*stepsPerEpoch && slices.ContainsFunc(slices.Collect(maps.Values(result)), math.IsNaN) {
		took, err := r.feeder.run(ctx, closures)
		if err != nil {
			return nil, err
		}
		seconds, steps = seconds+took, steps+closures*r.feeder.Steps
		if err := ps.Do(ctx, r.weights.PullOp(r.model.weights)); err != nil {
			return nil, err
		}
		accuracy := r.model.accuracy(r.test)
		first("accuracy_at_5_epochs", accuracy, steps >= 5*stepsPerEpoch)
		for percent, goal := range map[string]float64{"87": 0.87, "88": 0.88} {
			first("s_to_"+percent, seconds, accuracy >= goal)
			first("steps_to_"+percent, float64(steps), accuracy >= goal)
		}
	}
	result["examples_per_s"] = float64(steps*mlpBatch) / seconds
	result.addLimit("examples_per_s", products{mlpBatch, mlpLayers, false}.limit(steps/4))
	return result, nil
}

type classifier struct {
	network
	seed uint64
	// order is the order of the examples in one epoch of one stream, and shuffled identifies that epoch and stream.
	order    []uint32
	shuffled uint64

	pixels    [mlpBatch * pixelsPerImage]float32
	labels    [mlpBatch]float32
	scoreGrad [mlpBatch * classes]float32
}

func newClassifier(seed uint64) *classifier {
	return &classifier{network: newNetwork(mlpLayers...), seed: seed}
}

func (m *classifier) train(ctx context.Context, a mlpArgs, data images) error {
	ops := make([]ps.Op, 0, 2)
	for step := range a.Turn.Steps {
		if err := ps.Do(ctx, append(ops, a.Weights.PullOp(m.weights))...); err != nil {
			return err
		}
		batch := m.batch(len(data.labels), a.Turn.Stream, a.Turn.First+step)
		kernel.Gather(m.pixels[:], data.pixels, batch, pixelsPerImage)
		kernel.Gather(m.labels[:], data.labels, batch, 1)
		nn.Softmax(m.scoreGrad[:], m.Forward(m.pixels[:]), m.labels[:], nil)
		kernel.Scale(m.scoreGrad[:], m.scoreGrad[:], 1.0/mlpBatch)
		m.Backward(m.scoreGrad[:])
		ops = append(ops[:0], a.Weights.PushOp(m.grad))
	}
	return ps.Do(ctx, ops...)
}

// batch returns the examples of a stream's step. Every epoch of every stream is shuffled anew.
func (m *classifier) batch(examples, stream, step int) []uint32 {
	steps := examples / mlpBatch
	if epoch := uint64(stream)<<32 | uint64(step/steps); m.order == nil || epoch != m.shuffled {
		m.order, m.shuffled = slices.Grow(m.order[:0], examples)[:examples], epoch
		for i := range m.order {
			m.order[i] = uint32(i)
		}
		rand.New(rand.NewPCG(m.seed, epoch)).Shuffle(examples, func(i, j int) { m.order[i], m.order[j] = m.order[j], m.order[i] })
	}
	return m.order[step%steps*mlpBatch:][:mlpBatch]
}

func (m *classifier) accuracy(data images) float64 {
	scores, right := m.Forward(data.pixels), 0
	for i, label := range data.labels {
		if row := scores[i*classes:][:classes]; slices.Index(row, slices.Max(row)) == int(label) {
			right++
		}
	}
	return float64(right) / float64(len(data.labels))
}
