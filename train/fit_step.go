package train

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/worker"
)

// assignment is a piece of data and the model to run on it.
type assignment struct {
	Data piece
	// Spec is a model.Spec in JSON, which makes it a resource's key.
	Spec      string
	Variables variables
}

// stepArgs asks for the batches from First up to End, of the Batches that a piece is shuffled into.
type stepArgs struct {
	assignment
	Shuffle             uint64
	First, End, Batches int
	Objective           model.Objective
	Examples            ps.Counter
	// Items is the catalog, in retrieval.
	Items closure.Blob
}

type scoreArgs struct {
	assignment
	End int
}

type stepResult struct{ Loss, Weight float64 }

var (
	trainPiece = closure.Register("train/step", func(ctx context.Context, a stepArgs) (stepResult, error) {
		return withStepper(ctx, a.assignment, func(s *stepper, rows *feature.Rows) (stepResult, error) { return s.train(ctx, a, rows) })
	})
	scorePieces = closure.Register("train/score", score)
)

// score scores the pieces of a bundle from that of its assignment up to End.
func score(ctx context.Context, a scoreArgs) (total metric.Tallies, err error) {
	for ; a.Data.Number < a.End; a.Data.Number++ {
		a.Data.Last = a.Data.Number == a.End-1
		tally, err := withStepper(ctx, a.assignment, func(s *stepper, rows *feature.Rows) (metric.Tallies, error) {
			return s.score(ctx, a.assignment, rows)
		})
		if err != nil {
			return total, err
		}
		total.Merge(&tally)
	}
	total.Compact()
	return total, nil
}

// stepper holds all the memory that a closure's steps take.
type stepper struct {
	*model.Model
	encoding *feature.Encoding
	batch    feature.Rows
	// One batch's keys are pushed while the next one's are pulled.
	keys         [2]ps.Keys
	order, drawn []int32
	ops          []ps.Op
	candidates   candidates
}

type modelKey struct {
	info closure.Blob
	spec string
}

var stepperPools = worker.NewResource(func(context.Context, modelKey) (*sync.Pool, error) { return &sync.Pool{}, nil })

func withStepper[R any](ctx context.Context, a assignment, run func(*stepper, *feature.Rows) (R, error)) (result R, err error) {
	rows, err := a.Data.read(ctx)
	if err != nil {
		return result, err
	}
	key := modelKey{a.Data.Source.Info, a.Spec}
	pool, err := stepperPools.Get(ctx, key)
	if err != nil {
		return result, err
	}
	s, pooled := pool.Get().(*stepper)
	if !pooled {
		if s, err = newStepper(ctx, key); err != nil {
			return result, err
		}
	}
	if result, err = run(s, rows); err == nil {
		pool.Put(s)
	}
	return result, err
}

func newStepper(ctx context.Context, key modelKey) (*stepper, error) {
	r, err := readers.Get(ctx, key.info)
	if err != nil {
		return nil, err
	}
	var spec model.Spec
	if err := json.Unmarshal([]byte(key.spec), &spec); err != nil {
		return nil, err
	}
	m, err := model.New(spec, r.encoding)
	return &stepper{Model: m, encoding: r.encoding}, err
}

func (s *stepper) load(keys *ps.Keys) {
	keys.Reset(s.batch.Keys)
	s.Load(&s.batch, keys.Index(), keys.Len())
}

// train takes one round trip for each batch, which carries the push of the batch before it and its own pull.
func (s *stepper) train(ctx context.Context, a stepArgs, rows *feature.Rows) (total stepResult, err error) {
	s.shuffle(rows.Len(), a.Shuffle)
	s.ops = s.ops[:0]
	keys, next := &s.keys[0], &s.keys[1]
	negatives := a.Data.Source.Negatives
	a.Objective.Shift = float32(-math.Log(negatives.Rate()))
	for b := a.First; b < a.End; b++ {
		lo, hi := b*rows.Len()/a.Batches, (b+1)*rows.Len()/a.Batches
		if lo == hi {
			continue
		}
		// The rows that are not drawn count with their batch, so an epoch always has as many examples as rows.
		counted := a.Examples.AddOp(int64(hi - lo))
		s.drawn = negatives.Draw(s.drawn[:0], rows, s.order[lo:hi], a.Shuffle)
		if len(s.drawn) == 0 {
			if err := s.flush(ctx); err != nil {
				return total, err
			}
			s.ops = append(s.ops[:0], counted)
			continue
		}
		s.batch.Take(rows, s.drawn)
		if err := s.loadStep(ctx, a, b, keys); err != nil {
			return total, err
		}
		s.ops = a.Variables.pull(s.ops, keys, s.Parameters)
		if err := ps.Do(ctx, s.ops...); err != nil {
			return total, err
		}
		loss, weight := s.stepGradient(a.Objective)
		if !(loss <= weight*divergedLoss(s.encoding.Task)) {
			return total, diverged("a batch's mean loss is %.3g", loss/weight)
		}
		total.Loss, total.Weight = total.Loss+loss, total.Weight+weight
		// The count and the gradient go in one push, so both apply or neither does. The push refuses a gradient that is not finite.
		s.ops = append(a.Variables.push(s.ops[:0], keys, s.Parameters), counted)
		keys, next = next, keys
	}
	return total, s.flush(ctx)
}

// flush sends the push that waits for the next pull, if there is one.
func (s *stepper) flush(ctx context.Context) error {
	if len(s.ops) == 0 {
		return nil
	}
	return ps.Do(ctx, s.ops...)
}

// divergedLoss is the loss of scores that are off by a million. Adagrad's steps are
// bounded, so a hopeless model may well stay finite.
func divergedLoss(task feature.Task) float64 {
	if task == feature.Regression || task == feature.MultiLabel {
		return 1e12
	}
	return 1e6
}

func (s *stepper) shuffle(n int, seed uint64) {
	s.order = compute.Resize(s.order, n)
	var random rand.PCG
	random.Seed(seed, uint64(n))
	for i := range s.order {
		j := random.Uint64() >> 32 * uint64(i+1) >> 32
		s.order[i] = s.order[j]
		s.order[j] = int32(i)
	}
}

func (s *stepper) score(ctx context.Context, a assignment, rows *feature.Rows) (tally metric.Tallies, err error) {
	heads := s.encoding.Heads()
	rows = a.Data.unsampled(rows)
	for lo := 0; lo < rows.Len(); lo += scoringRows {
		s.batch.TakeRange(rows, lo, min(lo+scoringRows, rows.Len()))
		s.load(&s.keys[0])
		if s.ops = a.Variables.lookup(s.ops[:0], &s.keys[0], s.Parameters, lo == 0); len(s.ops) > 0 {
			if err := ps.Do(ctx, s.ops...); err != nil {
				return tally, err
			}
		}
		scores := s.Scores()
		if !kernel.AllFinite(scores) {
			return tally, diverged("a score is not finite")
		}
		for i := range s.batch.Len() {
			tally.Add(heads, &s.batch, scores, i)
		}
	}
	return tally, nil
}
