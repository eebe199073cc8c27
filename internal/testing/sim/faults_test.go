package sim

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
)

// faultKind is a kind of fault. Its weight is its share of a random schedule's faults.
type faultKind struct {
	name   string
	weight int
	strike func(*world)
}

var faultKinds = []faultKind{
	{"kill-coordinator", 5, func(w *world) { w.kill(w.lastCoordinator().process) }},
	{"freeze-coordinator", 5, func(w *world) { w.freeze(w.lastCoordinator().process) }},
	{"kill-server", 3, func(w *world) { w.killServer(pick(w, w.addresses)) }},
	{"freeze-server", 2, func(w *world) { w.freeze(pick(w, w.addresses).process) }},
	{"kill-worker", 2, func(w *world) { w.kill(pick(w, w.workers)) }},
	{"freeze-worker", 2, func(w *world) { w.freeze(pick(w, w.workers)) }},
	{"tear-frame", 2, func(w *world) { w.tearsFrame = true }},
	{"cut-worker", 1, (*world).cutWorker},
	{"fail-closure", 1, func(w *world) { w.closureFault = true }},
	{"fail-storage", 3, func(w *world) {
		w.storageFault = pick(w, []storagetest.Fault{storagetest.Refuse, storagetest.Interrupt, storagetest.Unconfirm})
	}},
	{"damage-checkpoint", 1, (*world).damageCheckpoint},
	{"change-servers", 2, (*world).changeServers},
	{"add-server", 3, func(w *world) { w.addresses = append(slices.Clip(w.addresses), &address{w.newServer()}) }},
	{"drain-server", 3, func(w *world) {
		w.toServer(func(c *coordinator, e *enrolled) { e.Leaving, c.mapStale = true, true })
	}},
	{"cut-server", 3, func(w *world) { w.toServer((*coordinator).loseServer) }},
	{"cut-link", 1, (*world).cutLink},
	{"spread-rumours", 1, func(w *world) { w.rumoursUntil = w.now + w.outage() }},
	{"crash-loop", 1, (*world).crashLoop},
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) lastCoordinator() *coordinator { return w.coordinators[len(w.coordinators)-1] }

func (w *world) kill(p *process) {
	w.tell(p, "is killed")
	p.kill()
}

// crashLoop has so many coordinators claim a generation and die that the next deletes the records of any that still run.
func (w *world) crashLoop() {
	for range 8 {
		if _, err := records.Claim(ctx, w.store, &pb.Job{Seed: 1, Partitions: partitions}); err != nil {
			w.failf("%v", err)
		}
	}
	w.startCoordinator()
}

// outage draws how long a fault lasts.
func (w *world) outage() int { return 1 + w.random.IntN(pick(w, []int{100, 400, 1500})) }

// cutLink keeps one worker from one server for a while. If it is the only worker, the server may be lost for it.
func (w *world) cutLink() {
	worker, server := pick(w, w.workers), pick(w, w.addresses).process
	until := w.now + w.outage()
	w.cutUntil[link{worker, server}] = until
	w.promised.serversChanged = true
	w.tell(worker, "cannot reach %s until %d", server.name, until)
}

func (w *world) freeze(p *process) {
	p.thaw = w.now + w.outage()
	w.tell(p, "is frozen until %d", p.thaw)
}

// killServer starts an empty one at the same address, sometimes before anyone has noticed.
func (w *world) killServer(a *address) {
	w.kill(a.process)
	w.promised.serversChanged = true
	w.supervisor.after(w.random.IntN(pick(w, []int{5, 250})), func() {
		if a.dead {
			a.server = w.newServer()
		}
	})
}

// toServer has the last coordinator decide something about a server that goes on running.
func (w *world) toServer(decide func(*coordinator, *enrolled)) {
	c := w.lastCoordinator()
	c.after(0, func() {
		if standing := slices.DeleteFunc(slices.Clone(c.roster), func(e *enrolled) bool { return e.Lost != nil }); len(standing) > 0 {
			w.promised.serversChanged = true
			decide(c, pick(w, standing))
		}
	})
}

func (w *world) removeServer(a *address) {
	rest := slices.DeleteFunc(slices.Clone(w.addresses), func(other *address) bool { return other == a })
	if len(rest) > 0 && w.finisher == nil {
		w.addresses = rest
		w.kill(a.process)
	}
}

// cutWorker ends the session of a worker that goes on running.
func (w *world) cutWorker() {
	c := w.lastCoordinator()
	c.after(0, func() {
		if len(c.sessions) > 0 {
			c.lose(pick(w, c.sessions), true)
		}
	})
}

// damageCheckpoint spoils the newest checkpoint, if there is a good one before it.
func (w *world) damageCheckpoint() {
	c := w.lastCoordinator()
	if w.damaged != "" || w.keep < 2 || len(c.checkpoints) < 2 || c.checkpoints[len(c.checkpoints)-1] != w.promised.checkpoint {
		return
	}
	files, _ := w.store.List(ctx, w.promised.checkpoint)
	files = slices.DeleteFunc(files, func(name string) bool {
		return !strings.HasSuffix(name, "manifest") && !strings.HasSuffix(name, "-0")
	})
	if len(files) > 0 {
		name := pick(w, files)
		data, _ := storage.Read(ctx, w.store, name)
		w.damaged = w.promised.checkpoint
		w.tell(w.supervisor, "tears %s", name)
		if err := storage.Write(ctx, w.store, name, data[:len(data)-1]); err != nil {
			w.failf("%v", err)
		}
	}
}

// changeServers gives a new coordinator any servers at all: new ones, its predecessor's, or some long out of use.
func (w *world) changeServers() {
	w.promised.serversChanged = true
	before := w.addresses
	w.addresses = w.formerAddresses
	if w.addresses == nil || w.chance(50) {
		w.addresses = slices.DeleteFunc(slices.Clone(before), func(*address) bool { return w.chance(50) })
		for len(w.addresses) == 0 || len(w.addresses) <= partitions && w.chance(40) {
			w.addresses = append(w.addresses, &address{w.newServer()})
		}
	}
	for _, a := range w.addresses {
		if a.dead {
			a.server = w.newServer()
		}
	}
	w.formerAddresses = before
	w.startCoordinator()
}
