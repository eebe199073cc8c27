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
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/worker"
)

// assignment is a piece of data and the model to run on it.
type assignment struct {
	Data piece
	// Spec is a model.Spec in JSON. A module's holds its source.
	Spec      closure.Blob
	Variables variables
	// Reproducible says that no result may depend on the machine's cores.
	Reproducible bool
	// Device is where a module runs.
	Device string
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
	// RoundSize counts the batches of this one's round, in sync mode.
	RoundSize int
}

type scoreArgs struct {
	assignment
	End int
}

type stepResult struct {
	Loss, Weight float64
	// Own says that the loss is a module's own, and so has no known unit.
	Own bool
	// Build says which PyTorch ran a module.
	Build string `cbor:",omitempty"`
}

var (
	trainPiece  = closure.Register("train/step", trainOnPiece)
	scorePieces = closure.Register("train/score", score)
)

// trainOnPiece makes one push for each of its batches. If no later closure needs the piece and all its rows are trained on, they go from
// their bundle straight to their batches.
func trainOnPiece(ctx context.Context, a stepArgs) (stepResult, error) {
	if !a.Data.Once || a.Data.Source.Negatives.Draws() {
		return withStepper(ctx, a.assignment, func(s *stepper, rows *feature.Rows) (stepResult, error) {
			return s.train(ctx, a, rows.Len(), func(indexes []int32) { s.draw(a, rows, indexes) })
		})
	}
	packed, err := a.Data.readPacked(ctx)
	if err != nil {
		return stepResult{}, err
	}
	defer packed.Close()
	return withEngine(ctx, a.assignment, func(s *stepper) (stepResult, error) {
		return s.train(ctx, a, packed.Len(), func(indexes []int32) { s.unpack(packed, indexes) })
	})
}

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
	// unpacked is the batch before it is copied for a program's own network.
	unpacked feature.Rows
	// One batch's keys are pushed while the next one's are pulled.
	keys         [2]ps.Keys
	turn         int
	order, drawn []int32
	ops          []ps.Op
	joint        jointRows
	candidates   candidates
	// engine is set while a closure has the stepper.
	engine engine
	moduleMemory
}

// engine runs a model on its stepper's batch, for one closure.
type engine interface {
	// step sends the push that waits in the stepper's ops, reads the weights, and leaves the batch's own push there.
	step(ctx context.Context, a stepArgs, batch int) (stepResult, error)
	// scores reads the weights, and returns what [model.Model.Scores] does.
	scores(ctx context.Context, a assignment) ([]float32, error)
	// vectors is scores for one side of a retrieval model. Its result lasts until the next call.
	vectors(ctx context.Context, a assignment, ofItems bool) ([]float32, error)
	close()
}

type modelKey struct{ info, spec closure.Blob }

// sharedModel is what the closures of a worker share of a model.
type sharedModel struct {
	spec     model.Spec
	encoding *feature.Encoding
	steppers sync.Pool
}

var sharedModels = worker.NewResource(func(ctx context.Context, key modelKey) (*sharedModel, error) {
	info, err := infos.Get(ctx, key.info)
	if err != nil {
		return nil, err
	}
	spec, err := worker.Fetch(ctx, key.spec)
	if err != nil {
		return nil, err
	}
	shared := &sharedModel{encoding: info.Encoding}
	return shared, json.Unmarshal(spec, &shared.spec)
})

func withStepper[R any](ctx context.Context, a assignment, run func(*stepper, *feature.Rows) (R, error)) (result R, err error) {
	rows, err := a.Data.read(ctx)
	if err != nil {
		return result, err
	}
	return withEngine(ctx, a, func(s *stepper) (R, error) { return run(s, rows) })
}

// withEngine lends run a stepper whose engine is open. It reads none of the assignment's data.
func withEngine[R any](ctx context.Context, a assignment, run func(*stepper) (R, error)) (result R, err error) {
	shared, err := sharedModels.Get(ctx, modelKey{a.Data.Source.Info, a.Spec})
	if err != nil {
		return result, err
	}
	s, pooled := shared.steppers.Get().(*stepper)
	if !pooled {
		if s, err = shared.newStepper(); err != nil {
			return result, err
		}
	}
	if s.engine, err = s.openEngine(ctx, a); err != nil {
		return result, err
	}
	result, err = func() (R, error) {
		defer s.engine.close()
		return run(s)
	}()
	if err == nil {
		shared.steppers.Put(s)
	}
	return result, err
}

func (shared *sharedModel) newStepper() (*stepper, error) {
	m, err := model.New(shared.spec, shared.encoding)
	if err != nil {
		return nil, err
	}
	s := &stepper{Model: m, encoding: shared.encoding}
	if shared.spec.Module != nil {
		s.adoptModule(shared.spec.Module)
	}
	return s, nil
}

func (s *stepper) openEngine(ctx context.Context, a assignment) (engine, error) {
	if s.module != nil {
		return s.openModule(ctx, a)
	}
	return &networkEngine{stepper: s}, nil
}

// scoreNotFinite blames the rate alone only for a built-in model.
func (s *stepper) scoreNotFinite() error {
	if s.module != nil {
		return diverged("the module's scores are not finite in evaluation; " +
			"look for attention or a mean over an empty list, or the logarithm of 0")
	}
	return diverged("a score is not finite")
}

// networkEngine runs a network that is written in Go.
type networkEngine struct {
	*stepper
	// scored says that the dense variables have been read. They do not change while a closure scores.
	scored bool
}

func (e *networkEngine) close() {}

// step takes one round trip, which carries the push of the batch before it and its own pull.
func (e *networkEngine) step(ctx context.Context, a stepArgs, batch int) (r stepResult, err error) {
	e.turn = 1 - e.turn
	keys := &e.keys[e.turn]
	if err := e.loadStep(ctx, a, batch, keys); err != nil {
		return r, err
	}
	e.queueDense(a.Variables, ps.Dense.PullOp)
	if err := e.readTables(ctx, a.Variables, keys, ps.Table.PullOp); err != nil {
		return r, err
	}
	r.Loss, r.Weight = e.stepGradient(a.Objective)
	e.queuePush(a.Variables, keys)
	return r, nil
}

func (e *networkEngine) scores(ctx context.Context, a assignment) ([]float32, error) {
	if err := e.lookup(ctx, a); err != nil {
		return nil, err
	}
	return e.Scores(), nil
}

// lookup loads the batch for evaluation, and reads its weights.
func (e *networkEngine) lookup(ctx context.Context, a assignment) error {
	e.load(&e.keys[0])
	if !e.scored {
		e.queueDense(a.Variables, ps.Dense.LookupOp)
	}
	e.scored = true
	return e.readTables(ctx, a.Variables, &e.keys[0], ps.Table.LookupOp)
}

func (s *stepper) load(keys *ps.Keys) {
	keys.Reset(s.batch.Keys)
	s.Load(&s.batch, keys.Index(), keys.Len())
}

// train shuffles so many rows into batches. take fills the stepper's batch from the rows at some indexes.
func (s *stepper) train(ctx context.Context, a stepArgs, rows int, take func(indexes []int32)) (total stepResult, err error) {
	s.shuffle(rows, a.Shuffle)
	a.Objective.Shift = float32(-math.Log(a.Data.Source.Negatives.Rate()))
	for b := a.First; b < a.End; b++ {
		lo, hi := b*rows/a.Batches, (b+1)*rows/a.Batches
		if lo == hi {
			continue
		}
		take(s.order[lo:hi])
		r, err := s.trainBatch(ctx, a, hi-lo, b)
		if err != nil {
			return total, err
		}
		total.add(r)
	}
	return total, s.flush(ctx)
}

// draw fills the batch with those of the rows at some indexes that are trained on.
func (s *stepper) draw(a stepArgs, rows *feature.Rows, indexes []int32) {
	s.drawn = a.Data.Source.Negatives.Draw(s.drawn[:0], rows, indexes, a.Shuffle)
	s.batch.Take(rows, s.drawn)
}

// unpack fills the batch with the rows at some indexes of a piece.
func (s *stepper) unpack(packed *dataset.Packed, indexes []int32) {
	if s.IsBuiltIn() {
		packed.Take(&s.batch, indexes)
		return
	}
	// A program's own network may change its batch, and unpacked rows share some of their memory with every other batch.
	packed.Take(&s.unpacked, indexes)
	s.batch.TakeRange(&s.unpacked, 0, len(indexes))
}

// trainBatch sends the push that waits, and leaves that of the stepper's batch in its ops. The batch was drawn from so many examples.
func (s *stepper) trainBatch(ctx context.Context, a stepArgs, examples, batch int) (r stepResult, err error) {
	if s.batch.Len() == 0 {
		err = s.flush(ctx)
	} else {
		r, err = s.engine.step(ctx, a, batch)
	}
	if err != nil {
		return r, err
	}
	if !(r.Loss <= r.Weight*divergedLoss(s.encoding.Task)) {
		return r, diverged("a batch's mean loss is %.3g", r.Loss/r.Weight)
	}
	// The count and the gradient go in one push, so both apply or neither does. The push refuses a gradient that is not finite.
	// The rows that are not drawn count with their batch, so there are always as many examples as rows.
	s.ops = append(s.ops, a.Examples.AddOp(int64(examples)))
	return r, nil
}

// flush sends the ops that wait, if there are any.
func (s *stepper) flush(ctx context.Context) error {
	if len(s.ops) == 0 {
		return nil
	}
	ops := s.ops
	s.ops = s.ops[:0]
	return ps.Do(ctx, ops...)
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
		scores, err := s.engine.scores(ctx, a)
		if err != nil {
			return tally, err
		}
		if !kernel.AllFinite(scores) {
			return tally, s.scoreNotFinite()
		}
		for i := range s.batch.Len() {
			tally.Add(heads, &s.batch, scores, i)
		}
	}
	return tally, nil
}
