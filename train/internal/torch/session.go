package torch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/python"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// mostLoaded is how many modules an interpreter keeps, for the trials of a sweep that run side by side.
const mostLoaded = 8

// Runner runs one module for one goroutine, in whichever interpreter is free.
type Runner struct {
	model  *model.Model
	module *model.Module
	// key tells the module from others in an interpreter.
	key      [sha256.Size]byte
	encoding *feature.Encoding
	batch    *Batch
}

// NewRunner returns the runner of a model whose spec has a module.
func NewRunner(m *model.Model, module *model.Module, enc *feature.Encoding) *Runner {
	// A description is plain data, so it always encodes.
	description, _ := json.Marshal(module)
	return &Runner{model: m, module: module, key: sha256.Sum256(description), encoding: enc, batch: NewBatch(enc)}
}

// loaded is a module in an interpreter, with the shared arrays of its dense tensors.
type loaded struct {
	key               [sha256.Size]byte
	device, build     string
	values, gradients [][]float32
	// mark frees those arrays, and the arrays of the modules that were loaded later.
	mark int
	// weights is the id that [Session.SetDense] was last given.
	weights uint64
}

// Session is a runner with an interpreter. Until it is closed, the Value and Grad of the model's dense parameters are shared with Python.
type Session struct {
	*Runner
	// OneThread makes the results independent of the machine's cores.
	OneThread bool
	// Loaded says that the interpreter had the module already, with the values that its last session left.
	Loaded bool
	// Build names the interpreter's version of PyTorch, and the kernels that it uses.
	Build string

	pool  *python.Pool
	child *python.Child
	place int
	// stepped says that the module has taken its buffers and frozen parameters from the shared arrays.
	stepped bool
}

// CPU is the device that every machine has.
const CPU = "cpu"

// Open borrows an interpreter, and builds the module there on a device, unless that has been done.
func (r *Runner) Open(ctx context.Context, pool *python.Pool, device string) (*Session, error) {
	child, err := pool.Borrow(ctx, command)
	if err != nil {
		return nil, err
	}
	all, _ := child.Loaded.([]loaded)
	s := &Session{Runner: r, pool: pool, child: child}
	s.place = slices.IndexFunc(all, func(l loaded) bool { return l.key == r.key && l.device == device })
	s.Loaded = s.place >= 0
	if !s.Loaded {
		all, err = s.load(ctx, all, device)
		child.Loaded = all
	}
	if err != nil {
		pool.Return(child)
		return nil, err
	}
	s.Build = all[s.place].build
	for i, p := range r.model.Parameters {
		if !p.Table {
			p.Value, p.Grad = all[s.place].values[i], all[s.place].gradients[i]
		}
	}
	return s, nil
}

// load adds the module to those of the interpreter, and returns all that it then has.
func (s *Session) load(ctx context.Context, all []loaded, device string) (_ []loaded, err error) {
	memory := s.child.Memory
	if len(all) == mostLoaded {
		memory.Release(all[0].mark)
		all = nil
	}
	s.place = len(all)
	count := len(s.model.Parameters)
	l := loaded{key: s.key, device: device, values: make([][]float32, count), gradients: make([][]float32, count), mark: memory.Mark()}
	defer func() {
		if err != nil {
			memory.Release(l.mark)
		}
	}()
	values, gradients := make([]python.Span, count), make([]python.Span, count)
	for i, p := range s.model.Parameters {
		if p.Table {
			continue
		}
		if l.values[i], values[i], err = python.Allocate[float32](memory, p.Size()); err != nil {
			return all, err
		}
		if l.gradients[i], gradients[i], err = python.Allocate[float32](memory, p.Size()); err != nil {
			return all, err
		}
	}
	args := map[string]any{"place": s.place, "module": s.module, "device": device, "values": values, "gradients": gradients}
	if err := s.child.Call(ctx, "load", args, &l.build, nil); err != nil {
		return all, err
	}
	return append(all, l), nil
}

// SetDense gives the module a value for each dense parameter, unless it still has those with the same id, which is never 0.
func (s *Session) SetDense(id uint64, values [][]float32) {
	l := &s.child.Loaded.([]loaded)[s.place]
	if l.weights == id {
		return
	}
	for i, p := range s.model.Parameters {
		if !p.Table {
			copy(p.Value, values[i])
		}
	}
	l.weights = id
}

// Alive reports whether the interpreter is still there. It may be called after Close.
func (s *Session) Alive() bool { return s.child.Alive() }

// Close gives the interpreter back.
func (s *Session) Close() {
	for _, p := range s.model.Parameters {
		if !p.Table {
			p.Value, p.Grad = nil, nil
		}
	}
	s.pool.Return(s.child)
}

// TableRows is a row for each of some keys, which may repeat and may be 0. It lies in shared memory, and lasts until the next call.
type TableRows struct {
	// Tensor is the table's place among the module's tensors.
	Tensor int
	Keys   []uint64
	Rows   []float32
}

// Reader fills in the rows that a module asks for. Key 0 gets zeros.
type Reader func(TableRows) error

type sharedRows struct {
	Tensor     int
	Keys, Rows python.Span
}

func (s *Session) view(shared sharedRows) (r TableRows, err error) {
	r.Tensor = shared.Tensor
	if r.Keys, err = python.View[uint64](s.child.Memory, shared.Keys); err != nil {
		return r, err
	}
	r.Rows, err = python.View[float32](s.child.Memory, shared.Rows)
	return r, err
}

// call is the body of a call that runs the module on a batch.
type call struct {
	Place     int         `json:"place"`
	OneThread bool        `json:"one_thread"`
	First     bool        `json:"first"`
	Seed      uint32      `json:"seed"`
	Batch     sharedBatch `json:"batch"`
	// Offset and Share are for the module's own loss.
	Offset float32 `json:"offset"`
	Share  float32 `json:"share"`
	// Candidates is set in a step of retrieval.
	Candidates *sharedCandidates `json:"candidates,omitempty"`
}

// newCall puts rows in shared memory, which the caller releases.
func (s *Session) newCall(rows *feature.Rows) (c call, err error) {
	c = call{Place: s.place, OneThread: s.OneThread, First: !s.stepped}
	s.stepped = true
	s.batch.Fill(rows)
	c.Batch, err = s.batch.share(s.child.Memory)
	return c, err
}

// run makes a call, and serves the module meanwhile. A failure to read rows is returned as it is, whatever the module made of it.
func (s *Session) run(ctx context.Context, name string, c call, result any, read Reader, loss func([]float32)) error {
	var failure error
	err := s.child.Call(ctx, name, c, result, func(request python.Message) (python.Message, error) {
		if failure == nil {
			failure = s.serve(request, read, loss)
		}
		return python.Message{}, failure
	})
	if failure != nil {
		return failure
	}
	return err
}

func (s *Session) serve(request python.Message, read Reader, loss func([]float32)) error {
	switch request.Name {
	case "rows":
		var shared sharedRows
		if err := request.Decode(&shared); err != nil {
			return err
		}
		rows, err := s.view(shared)
		if err != nil {
			return err
		}
		return read(rows)
	case "loss":
		var span python.Span
		if err := request.Decode(&span); err != nil {
			return err
		}
		scores, err := python.View[float32](s.child.Memory, span)
		if err == nil {
			loss(scores)
		}
		return err
	}
	return fault.New(codes.FailedPrecondition, "a module cannot call %s: the trainer pulls and pushes for it", request.Name)
}

// Scores is [model.Model.Scores] for some rows. The module is in evaluation mode.
func (s *Session) Scores(ctx context.Context, rows *feature.Rows, read Reader) (scores []float32, err error) {
	if s.encoding.Task == feature.Retrieval {
		return s.pairScores(ctx, rows, read)
	}
	err = s.evaluate(ctx, "score", rows, read, func(shared []float32) { scores = s.model.ScoresFrom(shared) })
	return scores, err
}

// evaluate makes a call that runs the module in evaluation mode, and lends use its outputs.
func (s *Session) evaluate(ctx context.Context, name string, rows *feature.Rows, read Reader, use func([]float32)) error {
	memory := s.child.Memory
	defer memory.Release(memory.Mark())
	c, err := s.newCall(rows)
	if err != nil {
		return err
	}
	var span python.Span
	if err := s.run(ctx, name, c, &span, read, nil); err != nil {
		return err
	}
	outputs, err := python.View[float32](memory, span)
	if err == nil {
		use(outputs)
	}
	return err
}
