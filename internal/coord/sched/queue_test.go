package sched

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

var (
	errClosure = fault.New(codes.Internal, "first")
	errServer  = &fault.Error{Code: codes.Unavailable, Origin: fault.Node{Role: pb.RoleServer, Addr: "ps"}}
)

func TestTheFirstErrorComesOnceAndOnlyAfterFencing(t *testing.T) {
	r := newRig(t)
	a, b := r.worker(1), r.worker(1)
	outcomes := r.submit(3, Task{})
	b.want(1)
	// A Tidy that is already on its way revokes nothing of this failure.
	r.Lose(r.worker(1).Worker, false)
	_, earlier := r.Tidy()
	a.fail(errClosure)
	r.Tidied(earlier)
	if !r.queue.Failed() || !r.queue.Empty() || r.TakeError(r.queue) != nil || r.urgencies != 2 {
		t.Fatal("the error must be there, urgent, and held back")
	}
	if outcomes[0].err.Message != "first" || outcomes[1].err.Code != codes.Canceled || outcomes[2].err.Code != codes.Canceled ||
		len(b.Abort) != 1 {
		t.Errorf("outcomes %v, %v and %v; aborted %v", outcomes[0].err, outcomes[1].err, outcomes[2].err, b.Abort)
	}
	tidy, number := r.Tidy()
	revoked := ledger.Ranges(tidy.Revoked)
	if !revoked.Has(b.held[0].Ticket) || revoked.Has(b.Session) || len(tidy.Finished) > 0 || r.TakeError(r.queue) != nil {
		t.Fatalf("tidy %v", tidy)
	}
	b.fail(fault.New(codes.Internal, "second"))
	wakes := r.wakes
	r.Tidied(number)
	if err := r.TakeError(r.queue); err == nil || err.Message != "first" || r.TakeError(r.queue) != nil || r.queue.Failed() ||
		r.wakes == wakes {
		t.Fatalf("got %v", err)
	}
	again := r.submit(1, Task{})[0]
	a.want(1)
	if revoked.Has(a.held[0].Ticket) {
		t.Error("the next closure has a revoked ticket")
	}
	a.succeed()
	if !again.completed || again.err != nil {
		t.Errorf("the next closure gave %+v", again)
	}
}

func TestALostServerOutranksOtherErrorsAndReachesEveryQueue(t *testing.T) {
	r := newRig(t)
	w, idle := r.worker(1), r.Open(ledger.Stream{ID: 2}, func() {})
	r.submit(1, Task{})
	w.fail(errClosure)
	r.LoseServer(errServer)
	r.tidy()
	for _, q := range []*Queue{r.queue, idle} {
		if err := r.TakeError(q); err != errServer {
			t.Errorf("got %v", err)
		}
	}
	r.submit(1, Task{})
	w.want(1)
}

func TestAnErrorStaysInItsQueue(t *testing.T) {
	r := newRig(t)
	w, other := r.worker(2), r.Open(ledger.Stream{ID: 2}, func() {})
	r.submit(1, Task{})
	running, waiting := r.submitTo(other, Task{}), r.submitTo(other, Task{})
	w.fail(errClosure)
	w.want(2)
	if other.Failed() || running.completed || waiting.completed || len(w.Abort) > 0 ||
		ledger.Ranges(r.tidy().Revoked).Has(w.held[0].Ticket) {
		t.Error("the other queue was disturbed")
	}
}

func TestCancelAndCloseSettleEverythingWithNoError(t *testing.T) {
	for _, end := range []func(*Scheduler, *Queue){(*Scheduler).Cancel, (*Scheduler).Close} {
		r := newRig(t)
		w := r.worker(1)
		outcomes := r.submit(2, Task{})
		end(r.Scheduler, r.queue)
		if r.queue.Failed() || r.Fenced(r.queue) || !r.queue.Empty() || r.Waiting() || outcomes[0].err.Code != codes.Canceled ||
			outcomes[1].err.Code != codes.Canceled {
			t.Errorf("the queue is %+v", r.queue)
		}
		// The cancelled closure still holds its slot.
		r.submitTo(r.Open(ledger.Stream{ID: 2}, func() {}), Task{})
		w.want(1)
		w.succeed()
		w.want(1)
		if len(r.tidy().Finished) > 0 || !r.Fenced(r.queue) {
			t.Error("a cancelled closure was trimmed, or not fenced")
		}
	}
}

func TestOnlyClosuresThatNeverRunAgainAreTrimmed(t *testing.T) {
	for name, c := range map[string]struct {
		task Task
		want []uint64
	}{"pass": {Task{}, []uint64{0, 1}}, "by hand": {Task{Era: 1}, []uint64{0, 3}}, "round": {Task{Round: 1}, nil}} {
		r := newRig(t)
		w := r.worker(1)
		r.submit(3, c.task)
		w.succeed()
		w.fail(errClosure)
		var got []uint64
		for _, stream := range r.tidy().Finished {
			got = append(got, stream.Finished...)
		}
		if !slices.Equal(got, c.want) || r.tidy() != nil {
			t.Errorf("%s: trimmed %v, want %v", name, got, c.want)
		}
	}
}

func TestAFullQueueWakesItsCallerWhenItHasRoom(t *testing.T) {
	for n, args := range map[int][]byte{MaxWaiting: nil, 256: make([]byte, MaxBytes/256)} {
		r := newRig(t)
		r.submit(n-1, Task{Args: args})
		if r.queue.Full() || !r.Waiting() {
			t.Fatal("full too soon")
		}
		r.submit(1, Task{Args: args})
		if !r.queue.Full() {
			t.Fatal("not full")
		}
		for w := r.worker(1); r.wakes == 0; {
			w.succeed()
		}
		if r.queue.Full() || r.queue.Empty() {
			t.Errorf("woken with %d closures open", r.queue.open)
		}
	}
}

func TestQueuesTakeTurns(t *testing.T) {
	r := newRig(t)
	r.submit(100, Task{})
	late := r.submitTo(r.Open(ledger.Stream{ID: 2}, func() {}), Task{})
	w := r.worker(1)
	w.succeed()
	w.succeed()
	if !late.completed {
		t.Error("a short queue waited behind a long one")
	}
}
