package sched

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

// rig is a scheduler with one queue, and workers that do only what a test tells them.
type rig struct {
	*Scheduler
	t                testing.TB
	queue            *Queue
	seq              uint64
	wakes, urgencies int
	fallbacks        []error
}

type outcome struct {
	t         testing.TB
	completed bool
	value     string
	err       *fault.Error
}

func (o *outcome) Settle(value []byte, err *fault.Error) {
	if o.completed {
		o.t.Error("a closure completed twice")
	}
	o.completed, o.value, o.err = true, string(value), err
}

// A profile picks the worker at that address. "broken" fails, and "cached" prefers the Locality as an address.
func score(t *Task, w *Worker) (float64, bool, error) {
	switch {
	case t.Profile == "broken":
		return 0, false, errors.New("the scorer panicked")
	case t.Profile == "cached" && t.Locality == w.Node.Addr:
		return 1, true, nil
	}
	return 0, t.Profile == "cached" || t.Profile == w.Node.Addr, nil
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	r.Scheduler = New(Config{
		Functions: []string{"step"}, Score: score,
		Urgent:   func() { r.urgencies++ },
		Fallback: func(_ *Task, why error) { r.fallbacks = append(r.fallbacks, why) },
	})
	r.queue = r.Open(ledger.Stream{ID: 1}, func() { r.wakes++ })
	return r
}

func (r *rig) submitTo(q *Queue, t Task) *outcome {
	o := &outcome{t: r.t}
	t.Seq, t.Waiter = r.seq, o
	r.seq++
	r.Submit(q, &t)
	return o
}

func (r *rig) submit(n int, t Task) (outcomes []*outcome) {
	for range n {
		outcomes = append(outcomes, r.submitTo(r.queue, t))
	}
	return outcomes
}

// tidy plays servers that answer at once.
func (r *rig) tidy() *pb.Tidy {
	tidy, number := r.Tidy()
	r.Tidied(number)
	return tidy
}

// teach has the function be known to take that long.
func (r *rig) teach(took time.Duration) { r.timings[0].observe(&Worker{}, took) }

type fakeWorker struct {
	*Worker
	rig  *rig
	held []*pb.Task
}

func (r *rig) worker(slots int) *fakeWorker {
	id := r.NewID()
	who := fault.Node{Role: pb.RoleWorker, Addr: strconv.FormatUint(id, 10)}
	p := &fakeWorker{rig: r, Worker: &Worker{Session: id, Node: who, Slots: slots, Wake: func() {}}}
	r.Add(p.Worker)
	return p
}

// has empties the outbox, and returns how many tasks the worker has not answered for.
func (p *fakeWorker) has() int {
	p.held, p.Tasks = append(p.held, p.Tasks...), nil
	return len(p.held)
}

func (p *fakeWorker) want(n int) {
	p.rig.t.Helper()
	if p.has() != n {
		p.rig.t.Fatalf("worker %s has %d tasks, want %d", p.Node.Addr, len(p.held), n)
	}
}

// answer reports on the oldest task.
func (p *fakeWorker) answer(result *pb.Result) {
	p.has()
	result.Attempt, p.held = p.held[0].Attempt, p.held[1:]
	p.rig.Report(p.Worker, []*pb.Result{result})
}

func (p *fakeWorker) succeed() {
	p.answer(&pb.Result{Value: []byte(p.Node.Addr), Nanos: int64(time.Second)})
}

func (p *fakeWorker) fail(err *fault.Error) { p.answer(&pb.Result{Failure: fault.Encode(err)}) }

func (p *fakeWorker) die() {
	p.has()
	p.rig.Lose(p.Worker, true)
}
