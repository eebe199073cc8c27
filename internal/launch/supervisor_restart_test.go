package launch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFeedThatHasCaughtUpResetsTheRestartCount(t *testing.T) {
	p := progress{restarts: 8}
	p.note(&report{Mark: 1, Status: &Status{State: stateRunning}, CaughtUp: true})
	if p.restarts != 0 {
		t.Errorf("%d restarts still count", p.restarts)
	}
}

func TestAProgramHasCaughtUpOnceItHasWaitedForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{}
		ctx := context.WithValue(t.Context(), leaderKey{}, l)
		for i, step := range []struct {
			waiting string
			want    bool
		}{{"", false}, {"", false}, {"rows", false}, {"more rows", true}, {"", false}, {"rows", false}} {
			Report(ctx, func(s *Status) { s.Waiting = step.waiting })
			time.Sleep(600 * time.Millisecond)
			if got := l.report().CaughtUp; got != step.want {
				t.Errorf("at step %d the report says %t", i, got)
			}
		}
	})
}
