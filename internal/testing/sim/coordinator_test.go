package sim

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/coord/liveness"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage/storagetest"
)

const (
	partitions = 4
	tick       = 30
)

var ctx = context.Background()

// coordinator joins the real parts up the way package coord does.
type coordinator struct {
	*process
	world    *world
	roster   []*enrolled
	view     view
	losses   int
	mapStale bool

	generation uint64
	manager    *recovery.Manager
	sched      *sched.Scheduler
	liveness   *liveness.Detector
	// watched has every session of a worker or a server, and sessions those of the workers that are not lost.
	watched  map[uint64]*watched
	sessions []*session
	tidying  lock
	urgent   bool
	// checkpoints is those that it has committed.
	checkpoints []string
	program
}

func (w *world) startCoordinator() {
	c := &coordinator{process: w.newProcess("coordinator"), world: w, watched: map[uint64]*watched{}}
	c.tidying.owner = c.process
	c.sched = sched.New(sched.Config{Functions: []string{"work"}, Urgent: func() { c.urgent = true }})
	c.liveness = liveness.New(liveness.Config{LostAfter: lostAfter, Alive: c.gossipsAlive, Survives: c.survives})
	w.coordinators = append(w.coordinators, c)
	c.after(1, func() { c.spawn(func() { c.exit(c.main()) }) })
}

func (c *coordinator) main() error {
	w := c.world
	f, err := records.Claim(ctx, w.storeOf(c.process), &pb.Job{Seed: 1, Partitions: partitions})
	if err != nil {
		return err
	}
	c.generation = f.Generation
	for c.enrolAll(); len(c.roster) == 0; c.enrolAll() {
		c.sleep(tick)
	}
	w.promised.serversChanged = w.promised.serversChanged || len(c.roster) < len(w.addresses)
	c.tick()
	placed := func(m *pb.Map) {
		w.tell(c.process, "has the map %v", m)
		c.view.placed = m
		c.announce()
	}
	s, err := recovery.Recover(ctx, recovery.Config{
		Folder: f, Servers: c, Lock: &lock{owner: c.process},
		Keep: w.keep, Deltas: w.deltas, Journal: recovery.Journal{Entries: 2}, Replicas: w.replicas, Placed: placed, Log: zap.NewNop(),
	})
	if err != nil {
		return err
	}
	placed(s.Map())
	c.manager = s
	w.tell(c.process, "is generation %d, from %+v", c.generation, c.manager.Origin)
	w.checkRecovery(c)
	c.spawn(c.keepPlaced)
	c.spawn(func() {
		for !c.dead {
			c.wait(func() bool { return c.urgent })
			c.tidy()
		}
	})
	c.spawn(func() {
		for w.checkpointEvery > 0 && !c.dead {
			c.sleep(1 + w.random.IntN(w.checkpointEvery))
			c.checkpoint(false)
		}
	})
	if err := c.train(); err != nil {
		// As on a signal: what failed or was cancelled must not pass for finished.
		c.checkpoint(false)
		return err
	}
	return c.manager.Heal(ctx)
}

func (c *coordinator) exit(err error) {
	c.world.tell(c.process, "exits: %v", err)
	c.dead = true
	if err == nil {
		c.world.finish(c)
	}
	c.expect(err)
}

// expect fails the simulation on an error that none of its faults accounts for.
func (c *coordinator) expect(err error) {
	switch {
	case err == nil, *lenient, errors.Is(err, fault.ErrUnavailable), fault.HasReason(err, fault.ClosureKills):
	case errors.Is(err, recovery.ErrPushedByHand), errors.Is(err, recovery.ErrInterrupted):
	case fault.HasReason(err, fault.Fenced) && !c.newest():
	case strings.Contains(err.Error(), storagetest.ErrInjected.Error()), strings.Contains(err.Error(), errClosure.Message):
	case !c.newest() && fault.HasReason(err, fault.CheckpointsDamaged):
		// Its successor has pruned them.
	case !c.newest() && errors.Is(err, fs.ErrNotExist):
		// Its successors have deleted the records that it was reading.
	default:
		c.world.failf("%s: %v", c.name, err)
	}
}

// newest asks the folder, without taking a step.
func (c *coordinator) newest() bool {
	latest, _ := records.Latest(ctx, c.world.store)
	return latest == c.generation
}

func (c *coordinator) tidy() {
	c.tidying.hold(func() {
		c.urgent = false
		tidy, number := c.sched.Tidy()
		if tidy == nil {
			return
		}
		err := c.manager.Tidy(ctx, tidy)
		c.noteLoss(err)
		if err != nil && c.view.fatal == nil && !fault.HasReason(err, fault.Moved) {
			c.quit(err)
		}
		c.sched.Tidied(number)
	})
}

// quit exits from any thread.
func (c *coordinator) quit(err error) {
	c.exit(err)
	c.wait(func() bool { return false })
}

func (c *coordinator) checkpoint(vouched bool) {
	c.tidy()
	name, err := c.manager.Checkpoint(ctx, vouched)
	c.world.tell(c.process, "checkpoint %s (vouched: %v): %v", name, vouched, err)
	c.expect(err)
	if err == nil {
		c.checkpoints = append(c.checkpoints, name)
		if c.newest() {
			c.world.promise(name)
		}
	}
}

// tick has the nodes judged, lets in those that have no session, and moves the scheduler's clock.
func (c *coordinator) tick() {
	// A coordinator looks for a successor now and then. Here it seldom does, and so does more harm.
	if c.generation < c.world.newestStarted().generation && c.world.chance(2) {
		c.dead = true
		return
	}
	if c.manager != nil && c.view.fatal == nil {
		c.enrolAll()
	}
	for range beatsPerTick {
		c.beat()
	}
	for _, worker := range c.world.workers {
		if c.manager != nil && c.mayJoin(worker) {
			s := &session{watched: c.watch(worker, pb.RoleWorker), worker: worker, coordinator: c, aborted: map[uint64]bool{}}
			s.streams = map[int]*sharing{}
			s.Worker = sched.Worker{Session: s.id, Slots: c.world.slots, Wake: func() { c.after(0, s.flush) }}
			c.sessions = append(c.sessions, s)
			c.sched.Add(&s.Worker)
		}
	}
	c.sched.Tick(c.time())
	c.urgent = c.urgent || c.world.chance(50)
	c.after(tick, c.tick)
}

// mayJoin reports whether a worker is awake, has no session, and can reach every server.
func (c *coordinator) mayJoin(worker *process) bool {
	joined := slices.ContainsFunc(c.sessions, func(s *session) bool { return s.worker == worker })
	cut := slices.ContainsFunc(c.roster, func(e *enrolled) bool { return e.Lost == nil && c.world.isCut(worker, e.node) })
	return worker.awake() && !joined && !cut
}

func (c *coordinator) lose(s *session, blame bool) {
	c.world.tell(c.process, "loses %s", s.worker.name)
	c.sessions = slices.DeleteFunc(c.sessions, func(other *session) bool { return other == s })
	c.liveness.Leave(s.id)
	c.sched.Lose(&s.Worker, blame)
	s.endsAt = c.world.now + c.world.random.IntN(1500)
}
