package train_test

import (
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train"
)

func TestSweepRunsATrialThatRanOutOfMemoryAgain(t *testing.T) {
	s := newSearch(t, 1000, setting("linear", 0.1), setting("linear", 0.2))
	full := fault.Because(fault.OutOfMemory, codes.ResourceExhausted, "the servers are full")
	s.Trials[0].Err, s.Trials[1].Err = full, full
	var ended atomic.Int32
	s.Ended = func(train.Outcome) { ended.Add(1) }
	if err := s.try(t.Context()); !fault.HasReason(err, fault.OutOfMemory) || ended.Load() != 2 {
		t.Fatalf("%d trials ended, and the sweep with %v", ended.Load(), err)
	}
	s.Trials[0].Err, s.Trials[1].Err = nil, nil
	for _, trial := range s.run(t).Trials {
		if trial.State != "succeeded" {
			t.Errorf("with more memory a trial has %s: %v", trial.State, trial.Error)
		}
	}
}
