package sched

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties(500)
	_ = flag.Set("rapid.steps", "80")
	os.Exit(m.Run())
}

func TestASlowClosureIsAlsoStartedOnAnIdleWorker(t *testing.T) {
	r := newRig(t)
	r.teach(time.Second)
	slow := r.worker(2)
	copied := r.submit(1, Task{Speculative: true})[0]
	r.submit(1, Task{})
	idle := r.worker(4)
	r.Tick(time.Second)
	idle.want(0)
	r.Tick(3 * time.Second)
	r.Tick(time.Hour)
	idle.want(1)
	idle.succeed()
	if copied.value != idle.Node.Addr || len(slow.Abort) != 1 {
		t.Fatalf("outcome %+v, aborted %v", copied, slow.Abort)
	}
	slow.fail(errClosure)
	if r.queue.Failed() {
		t.Error("the loser's error counted")
	}
}

func TestCopiesAreBoundedAndStopWhenOneFails(t *testing.T) {
	r := newRig(t)
	workers := []*fakeWorker{r.worker(1), r.worker(1), r.worker(1), r.worker(1)}
	r.submit(1, Task{Speculative: true})
	for hour := range time.Duration(5) {
		r.Tick(hour * time.Hour)
	}
	workers[maxCopies].want(0)
	workers[1].fail(errClosure)
	if len(workers[0].Abort) != 1 || len(workers[2].Abort) != 1 {
		t.Error("a copy runs on")
	}
}

func TestAFrozenWorkersWholeWindowIsCopiedAtOnce(t *testing.T) {
	r := newRig(t)
	r.teach(time.Microsecond)
	r.worker(1)
	r.submit(200, Task{Speculative: true})
	idle := r.worker(1)
	r.Tick(time.Second)
	idle.want(200)
}

func TestAProfileWaitsForItsWorkerAndHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	plain, picked := r.worker(1), r.worker(1)
	r.submit(2, Task{Profile: picked.Node.Addr})
	plain.want(0)
	r.submit(1, Task{})
	plain.want(1)
	picked.succeed()
	picked.want(1)
	if len(r.fallbacks) > 0 {
		t.Errorf("fell back: %v", r.fallbacks)
	}
}

func TestAProfileThatFailsOrPicksNobodyFallsBack(t *testing.T) {
	for profile, why := range map[string]string{"broken": "the scorer panicked", "nobody": errNoWorker.Error()} {
		r := newRig(t)
		w := r.worker(1)
		r.submit(2, Task{Profile: profile})
		w.want(1)
		if len(r.fallbacks) != 1 || r.fallbacks[0].Error() != why {
			t.Errorf("%s: %v", profile, r.fallbacks)
		}
	}
}

func TestAClosureThatIsRoutedAgainIsOneFallback(t *testing.T) {
	r := newRig(t)
	first := r.worker(1)
	r.submit(1, Task{Profile: "broken"})
	second := r.worker(1)
	first.die()
	second.answer(&pb.Result{Returned: true})
	third := r.worker(1)
	if second.has()+third.has() != 1 || len(r.fallbacks) != 1 {
		t.Errorf("the workers have %d and %d tasks, after the fallbacks %v", second.has(), third.has(), r.fallbacks)
	}
}

func TestAWorkerGetsWhatItHasCachedWithoutStarvingTheRest(t *testing.T) {
	r := newRig(t)
	w := r.worker(1)
	r.submit(1, Task{})
	elsewhere := r.submit(1, Task{Profile: "cached", Locality: "elsewhere"})[0]
	r.submit(100, Task{Profile: "cached", Locality: w.Node.Addr})
	ran := 0
	for ; !elsewhere.completed; ran++ {
		w.succeed()
	}
	if ran != lookAhead+2 {
		t.Errorf("it ran as number %d", ran)
	}
}

func TestWhateverHappensEveryClosureCompletesOnce(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t)
		var workers []*fakeWorker
		var outcomes []*outcome
		var now time.Duration
		onWorker := func(act func(*fakeWorker)) func(*rapid.T) {
			return func(rt *rapid.T) {
				if len(workers) > 0 {
					if w := rapid.SampledFrom(workers).Draw(rt, "worker"); w.has() > 0 {
						act(w)
					}
				}
			}
		}
		rt.Repeat(map[string]func(*rapid.T){
			"submit": func(rt *rapid.T) {
				_ = r.TakeError(r.queue)
				if !r.queue.Failed() {
					profile := rapid.SampledFrom([]string{"", "2", "cached", "broken"}).Draw(rt, "profile")
					task := Task{Profile: profile, Locality: "3", Speculative: rapid.Bool().Draw(rt, "speculative")}
					outcomes = append(outcomes, r.submit(3, task)...)
				}
			},
			"add":     func(rt *rapid.T) { workers = append(workers, r.worker(rapid.IntRange(1, 3).Draw(rt, "slots"))) },
			"tick":    func(*rapid.T) { now += time.Minute; r.Tick(now) },
			"tidy":    func(*rapid.T) { r.tidy() },
			"succeed": onWorker(func(w *fakeWorker) { w.answer(&pb.Result{Nanos: 100_000}) }),
			"return":  onWorker(func(w *fakeWorker) { w.answer(&pb.Result{Returned: true}) }),
			"fail":    onWorker(func(w *fakeWorker) { w.fail(errClosure) }),
			"die": onWorker(func(w *fakeWorker) {
				w.die()
				workers = slices.DeleteFunc(workers, func(other *fakeWorker) bool { return other == w })
			}),
		})
		workers = append(workers, r.worker(1))
		for busy := true; busy; {
			busy = false
			for _, w := range workers {
				for r.Report(w.Worker, nil); w.has() > 0; busy = true {
					w.succeed()
				}
			}
		}
		if slices.ContainsFunc(outcomes, func(o *outcome) bool { return !o.completed }) || !r.queue.Empty() || r.queue.waiting != 0 ||
			r.Waiting() ||
			slices.ContainsFunc(workers, func(w *fakeWorker) bool { return w.Load() != 0 }) {
			rt.Fatalf("work is left: %+v", r.queue)
		}
	})
}
