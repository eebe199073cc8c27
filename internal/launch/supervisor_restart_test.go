package launch

import "testing"

func TestAFeedThatHasCaughtUpResetsTheRestartCount(t *testing.T) {
	p := progress{restarts: 8}
	p.note(&report{Mark: 1, Status: &Status{State: stateRunning}, CaughtUp: true})
	if p.restarts != 0 {
		t.Errorf("%d restarts still count", p.restarts)
	}
}
