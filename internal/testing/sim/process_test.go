package sim

import (
	"container/heap"
	"context"
	"iter"
	"slices"
)

// clock orders all that happens. Its unit is a millisecond.
type clock struct {
	now, lastEvent int
	events         events
}

type event struct {
	at, number int
	owner      *process
	run        func()
	// moot, if set, says that the event would do nothing, and so is no step.
	moot func() bool
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].number < e[j].number
}
func (e *events) Push(x any) { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (c *clock) schedule(e event) {
	c.lastEvent++
	e.number = c.lastEvent
	heap.Push(&c.events, e)
}

// step runs the next event, and reports false if there is none.
func (c *clock) step() bool {
	for len(c.events) > 0 {
		e := heap.Pop(&c.events).(event)
		c.now = e.at
		switch {
		case e.owner.dead, e.moot != nil && e.moot():
		case e.owner.frozen():
			e.at = e.owner.thaw
			c.schedule(e)
		default:
			e.run()
			e.owner.runThreads()
			return true
		}
	}
	return false
}

// process is what crashes or freezes as one. Its threads are coroutines, so
// that code which blocks runs as it is, and only one thing ever runs at a time.
type process struct {
	name    string
	clock   *clock
	dead    bool
	thaw    int
	threads []*thread
	running *thread
}

type thread struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	ready  func() bool
}

// killed is the panic that unwinds a dead process's threads.
type killed struct{}

func (p *process) frozen() bool { return p.thaw > p.clock.now }

func (p *process) awake() bool { return !p.dead && !p.frozen() }

func (p *process) after(delay int, run func()) {
	p.clock.schedule(event{at: p.clock.now + delay, owner: p, run: run})
}

// spawn starts a thread. It must be called from one of the process's own events.
func (p *process) spawn(run func()) {
	t := &thread{ready: func() bool { return true }}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && r != (killed{}) {
				panic(r)
			}
		}()
		t.yield = yield
		run()
	})
	p.threads = append(p.threads, t)
}

func (p *process) runThreads() {
	for i := 0; i < len(p.threads) && !p.dead; i++ {
		if t := p.threads[i]; t.ready() {
			p.running = t
			if _, alive := t.resume(); !alive {
				p.threads = slices.Delete(p.threads, i, i+1)
			}
			// What it did may have readied an earlier one.
			p.running, i = nil, -1
		}
	}
	if p.dead {
		p.kill()
	}
}

// kill may not be called from the process's own threads, which set dead instead.
func (p *process) kill() {
	threads := p.threads
	p.dead, p.threads = true, nil
	for _, t := range threads {
		t.stop()
	}
}

// wait blocks the running thread until a condition holds.
func (p *process) wait(ready func() bool) {
	if !ready() {
		t := p.running
		t.ready = ready
		if !t.yield(struct{}{}) {
			panic(killed{})
		}
	}
}

func (p *process) sleep(delay int) {
	awake := false
	p.after(delay, func() { awake = true })
	p.wait(func() bool { return awake })
}

// lock is a recovery.Lock among one process's threads, which get it in the order in which they asked.
type lock struct {
	owner          *process
	asked, serving int
}

func (l *lock) Acquire(context.Context, int64) error {
	turn := l.asked
	l.asked++
	l.owner.wait(func() bool { return l.serving == turn })
	return nil
}

func (l *lock) Release(int64) { l.serving++ }

func (l *lock) hold(run func()) {
	_ = l.Acquire(context.Background(), 1)
	defer l.Release(1)
	run()
}
