package sched

import (
	"testing"

	"pgregory.net/rapid"
)

func TestASearchFindsWhatALookAtEveryWorkerWould(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t)
		for range rapid.IntRange(0, 30).Draw(rt, "workers") {
			r.worker(rapid.IntRange(1, 3).Draw(rt, "slots"))
			r.submit(rapid.IntRange(0, 3).Draw(rt, "closures"), Task{})
		}
		allowed := rapid.Uint64().Draw(rt, "free")
		free := func(w *Worker) bool { return allowed>>w.Session&1 == 1 }
		var want *Worker
		for i, w := range r.workers {
			if w.hasRoom() && free(w) && (want == nil || r.workers.Less(i, want.place)) {
				want = w
			}
		}
		for _, profile := range []string{"", "cached", "broken", "nobody"} {
			if got := r.pick(&Task{Profile: profile}, (*Worker).hasRoom, free); got != want {
				rt.Fatalf("profile %q picks %+v, want %+v", profile, got, want)
			}
		}
	})
}

func TestASearchPassesOverTheBusyPartOfALargeCluster(t *testing.T) {
	r := newRig(t)
	for range 1000 {
		r.worker(1)
	}
	r.submit(999, Task{})
	for _, profile := range []string{"", "cached"} {
		looks := 0
		light := func(w *Worker) bool {
			looks++
			return w.hasRoom()
		}
		if w := r.pick(&Task{Profile: profile}, light, anyWorker); w == nil || looks > 3 {
			t.Errorf("profile %q found %+v after looking at %d workers", profile, w, looks)
		}
	}
}

func TestAHeartbeatScoresNoWorker(t *testing.T) {
	r := newRig(t)
	wanted, other := r.worker(1), r.worker(1)
	r.submit(2, Task{Profile: wanted.Node.Addr})
	r.config.Score = func(*Task, *Worker) (float64, bool, error) {
		t.Error("a heartbeat had the waiting closure routed again")
		return 0, true, nil
	}
	r.Report(other.Worker, nil)
}

func TestAProfileRatesOnlySoManyWorkersButFindsARareOne(t *testing.T) {
	r := newRig(t)
	var last *fakeWorker
	for range 1000 {
		last = r.worker(1)
	}
	rated := 0
	r.config.Score = func(t *Task, w *Worker) (float64, bool, error) {
		rated++
		return score(t, w)
	}
	r.submit(1, Task{Profile: "cached"})
	if rated != maxCandidates {
		t.Errorf("%d workers were rated for one closure, want %d", rated, maxCandidates)
	}
	r.submit(1, Task{Profile: last.Node.Addr})
	last.want(1)
}
