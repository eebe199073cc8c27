package sched

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

func TestALostWorkersClosuresRunElsewhereFirst(t *testing.T) {
	r := newRig(t)
	lost := r.worker(2)
	outcomes := r.submit(3, Task{})
	lost.die()
	lost.die()
	lost.succeed()
	if outcomes[0].completed || !r.Waiting() || r.Slots() != 0 || !ledger.Ranges(r.tidy().Revoked).Has(lost.Session) {
		t.Fatal("a lost worker still counts")
	}
	w := r.worker(1)
	for _, o := range outcomes {
		w.succeed()
		if o.value != w.Node.Addr {
			t.Fatalf("got %+v", o)
		}
	}
	if r.queue.Failed() || !r.queue.Empty() || r.wakes != 1 {
		t.Errorf("the queue is %+v after %d wakes", r.queue, r.wakes)
	}
}

func TestAWorkerThatWasNeverAddedDisturbsNoOther(t *testing.T) {
	r := newRig(t)
	stranger := &Worker{Session: r.NewID(), Slots: 1}
	r.Report(stranger, nil)
	w := r.worker(1)
	r.Lose(stranger, true)
	r.submit(1, Task{})
	w.want(1)
}

func TestOnlyTheClosureThatKillsWorkersIsBlamed(t *testing.T) {
	const killer = 5
	r := newRig(t)
	r.teach(time.Microsecond)
	other := r.Open(ledger.Stream{ID: 2}, func() {})
	var innocent []*outcome
	for range killer {
		innocent = append(innocent, r.submitTo(other, Task{}))
	}
	guilty := r.submit(1, Task{})[0]
	for range 20 {
		innocent = append(innocent, r.submitTo(other, Task{}))
	}
	deaths := 0
	for w := r.worker(2); w.has() > 0; {
		if slices.ContainsFunc(w.held, func(t *pb.Task) bool { return t.Seq == killer }) {
			w.die()
			w, deaths = r.worker(2), deaths+1
		} else {
			w.answer(&pb.Result{})
		}
	}
	r.tidy()
	if err := r.TakeError(r.queue); deaths != MaxLosses || err == nil || err != guilty.err || err.Reason != fault.ClosureKills ||
		!strings.Contains(err.Message, `"step"`) {
		t.Errorf("%d deaths, and then %v", deaths, err)
	}
	for i, o := range innocent {
		if !o.completed || o.err != nil {
			t.Errorf("closure %d: %+v", i, o)
		}
	}
}

func TestLossesThatAClosureCannotHaveCausedAreNotCounted(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"workers that said why they left": func(r *rig) {
			w := r.worker(1)
			w.want(1)
			r.Lose(w.Worker, false)
		},
		"workers that it was never sent to": func(r *rig) { r.Lose(r.worker(1).Worker, true) },
	} {
		r := newRig(t)
		r.submit(1, Task{})
		for range 2 * MaxLosses {
			lose(r)
		}
		if r.queue.Failed() {
			t.Errorf("blamed for %s", name)
		}
	}
}

func TestAWholeFleetDyingAtOnceBlamesNothing(t *testing.T) {
	for _, speculative := range []bool{false, true} {
		r := newRig(t)
		var fleet []*fakeWorker
		for range 10 {
			fleet = append(fleet, r.worker(1))
		}
		r.submit(1, Task{Speculative: speculative})
		fleet[0].die()
		r.Tick(time.Minute)
		r.Tick(time.Hour)
		for _, w := range fleet {
			w.die()
		}
		if r.queue.Failed() {
			t.Fatalf("speculative %v: blamed", speculative)
		}
		r.worker(1).want(1)
	}
}

func TestASuspectGetsAWorkerOfABusyCluster(t *testing.T) {
	r := newRig(t)
	suspect := r.submit(1, Task{})[0]
	r.worker(1).die()
	dying, busy := r.worker(1), r.worker(2)
	r.submit(50, Task{})
	dying.die()
	busy.succeed()
	busy.want(1)
	busy.succeed()
	busy.want(1)
	busy.succeed()
	if !suspect.completed {
		t.Error("the suspect did not run")
	}
	busy.want(2)
}

func TestTheWindowIsWideForShortClosuresAndOneDeepForLongOnes(t *testing.T) {
	for _, c := range []struct {
		took time.Duration
		task Task
		want int
	}{{0, Task{}, 2}, {time.Second, Task{}, 2}, {time.Microsecond, Task{}, 2 * slotCost}, {time.Microsecond, Task{Shallow: true}, 2}} {
		r := newRig(t)
		if c.took > 0 {
			r.teach(c.took)
		}
		a, b := r.worker(2), r.worker(4)
		r.submit(MaxWaiting, c.task)
		a.want(c.want)
		b.want(2 * c.want)
	}
}

func TestReturnedClosuresDoNotWaitBehindTheSlowOneAgain(t *testing.T) {
	r := newRig(t)
	r.teach(time.Microsecond)
	stuck := r.worker(1)
	r.submit(3, Task{})
	stuck.want(3)
	r.Report(stuck.Worker, []*pb.Result{{Attempt: stuck.held[1].Attempt, Returned: true}, {Attempt: stuck.held[2].Attempt, Returned: true}})
	stuck.want(3)
	r.worker(1).want(2)
}
