package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/storage/storagetest"
)

// maxSteps is far more than any schedule needs. One that reaches it is stuck.
const maxSteps = 20_000

// setup is the cluster and the program of one schedule.
type setup struct {
	mode                            mode
	servers, workerCount, slots     int
	keep, checkpointEvery, replicas int
	// badPercent is the share of messages that are lost, the share that are late, and the share that are repeated.
	badPercent    int
	shortClosures bool
	// grouped trains in a group, and saving saves the twins after each epoch.
	grouped, saving bool
	// rerunWhole is a pass that returns results, and so skips nothing.
	rerunWhole bool
	// rerun kills every server once the job is done, and has it finish again from its folder.
	rerun  bool
	deltas recovery.Deltas
	// gossip says that the nodes gossip. Otherwise only their silence tells of a freeze.
	gossip bool
	// following takes the work from a feed, with rounds or without. If it idles, it goes on until checkpoints cover every piece.
	following, idles bool
	// publishing has a program that follows a feed publish versions too, whose files may be damaged.
	publishing, damagesVersions bool
	// sharedMemory has payloads travel in arenas. Otherwise they travel in their messages, as over TCP.
	sharedMemory bool
}

// strike is a fault at a step.
type strike struct {
	step int
	faultKind
}

// world is one schedule's cluster. Everything in it follows from its random source.
type world struct {
	clock
	setup
	random *rand.Rand
	// struck counts the faults that came before the job ended.
	steps, struck int
	story         func(line string)
	// These count the payloads that have travelled in shared memory.
	sharedRequests, sharedForwards int

	store                      *storagetest.Memory
	supervisor                 *process
	processes, workers         []*process
	coordinators               []*coordinator
	addresses, formerAddresses []*address
	byID                       map[uint64]*server

	// cutUntil says when each broken link heals, and rumoursUntil when gossip stops calling everyone dead.
	cutUntil     map[link]int
	rumoursUntil int

	// These wait for the next storage operation or push.
	storageFault storagetest.Fault
	closureFault bool
	tearsFrame   bool
	damaged      string
	promised     promises
	versioned    versioned

	finisher *coordinator
	failure  error
}

func (w *world) chance(percent int) bool { return percent > 0 && w.random.IntN(100) < percent }

func (w *world) tell(p *process, format string, args ...any) {
	if w.story != nil {
		w.story(fmt.Sprintf("%5d ms, step %d: %s %s", w.now, w.steps, p.name, fmt.Sprintf(format, args...)))
	}
}

func (w *world) failf(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

func (w *world) newProcess(role string) *process {
	p := &process{name: role + "-" + strconv.Itoa(len(w.processes)), clock: &w.clock}
	w.processes = append(w.processes, p)
	return p
}

// supervise replaces dead workers, and a coordinator that has died or seems to have.
func (w *world) supervise() {
	if w.over() {
		return
	}
	for i, worker := range w.workers {
		if worker.dead {
			w.workers[i] = w.newProcess("worker")
		}
	}
	awake := slices.ContainsFunc(w.coordinators, func(c *coordinator) bool {
		return !c.dead && !c.frozen() && (c.manager == nil || c == w.newestStarted())
	})
	if !awake && w.finisher == nil && w.chance(70) {
		w.startCoordinator()
	}
	w.supervisor.after(50, w.supervise)
}

func (w *world) over() bool {
	return w.finisher != nil && !slices.ContainsFunc(w.coordinators, func(c *coordinator) bool { return !c.dead })
}

func (w *world) newestStarted() *coordinator {
	return slices.MaxFunc(w.coordinators, func(a, b *coordinator) int { return int(a.generation) - int(b.generation) })
}

// finish ends the job if the newest generation has succeeded. Older ones go on doing what harm they can.
func (w *world) finish(c *coordinator) {
	if !c.newest() {
		return
	}
	w.finisher = c
	for _, other := range w.coordinators {
		if other.generation == 0 && other != c {
			other.kill()
		}
	}
}

// play runs the job to its end, and then until every late message has arrived.
func (w *world) play(strikes []strike) {
	w.finisher = nil
	w.startCoordinator()
	w.supervisor.after(50, w.supervise)
	for w.failure == nil && w.step() {
		w.steps++
		for ; len(strikes) > 0 && strikes[0].step <= w.steps && w.finisher == nil; strikes = strikes[1:] {
			w.tell(w.supervisor, "sees the fault %s", strikes[0].name)
			strikes[0].strike(w)
			w.struck++
		}
		if w.steps > maxSteps {
			w.failf("the job has not ended after %d steps", maxSteps)
		}
	}
}

// run plays a schedule and checks it. A model trained in rounds must equal calm, unless that is nil.
func (w *world) run(strikes []strike, calm []float32) (model []float32) {
	defer func() {
		if r := recover(); r != nil {
			w.failf("panic: %v", r)
		}
		for _, p := range w.processes {
			p.kill()
		}
	}()
	w.byID, w.store, w.supervisor = map[uint64]*server{}, &storagetest.Memory{}, w.newProcess("supervisor")
	w.cutUntil = map[link]int{}
	for range w.servers {
		w.addresses = append(w.addresses, &address{w.newServer()})
	}
	for range w.workerCount {
		w.workers = append(w.workers, w.newProcess("worker"))
	}
	for again := true; again; again, w.rerun = w.rerun, false {
		w.play(strikes)
		if w.failure != nil {
			return nil
		}
		// A server may have died just after its last reply.
		if !w.finisher.serversStand() {
			w.rerun = true
		} else if model = w.checkEveryCopy(w.finisher); w.mode == byRounds && calm != nil && !slices.Equal(model, calm) {
			w.failf("the model is %v, and with no fault %v", model, calm)
		}
		strikes = nil
		for _, a := range w.addresses {
			a.kill()
			a.server, w.promised.serversChanged = w.newServer(), true
		}
	}
	return model
}
