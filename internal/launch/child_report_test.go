package launch

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

func reportPipe(t *testing.T) (*os.File, *reporter) {
	t.Helper()
	ours, theirs, err := os.Pipe()
	testkit.NoError(t, err)
	t.Cleanup(func() {
		ours.Close()
		theirs.Close()
	})
	return ours, newReporter(theirs)
}

func outcomesIn(pipe *os.File) (outcomes []outcome) {
	readReports(pipe, func(r *report) {
		if r.Outcome != nil {
			outcomes = append(outcomes, *r.Outcome)
		}
	})
	return outcomes
}

func TestASupervisorThatWasFrozenGetsTheLastReport(t *testing.T) {
	pipe, child := reportPipe(t)
	// Nothing reads yet, so this report fills the pipe and is cut short.
	child.send(report{Status: &Status{Waiting: strings.Repeat("x", 4<<20)}})
	child.sendLast(report{}, stopped{syscall.SIGINT})
	child.sendLast(report{}, errFenced)
	go func() {
		<-child.delivered
		child.pipe.Close()
	}()
	if got := outcomesIn(pipe); len(got) != 1 || got[0] != (outcome{StoppedBy: syscall.SIGINT}) {
		t.Errorf("got the outcomes %+v", got)
	}
}

func TestTheLastReportIsReadAfterAnExitThatLeavesThePipeOpen(t *testing.T) {
	pipe, child := reportPipe(t)
	child.sendLast(report{}, nil)
	<-child.delivered
	testkit.NoError(t, pipe.SetReadDeadline(time.Now()))
	if got := outcomesIn(pipe); len(got) != 1 || got[0] != (outcome{}) {
		t.Errorf("got the outcomes %+v", got)
	}
}
