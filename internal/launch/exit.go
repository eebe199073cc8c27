package launch

import (
	"cmp"
	"errors"
	"runtime/debug"
	"syscall"

	"github.com/muster/muster/internal/fault"
)

const (
	exitSucceeded = 0
	exitFailed    = 1
	exitBadConfig = 2
	exitSignal    = 128
	exitCrashed   = exitSignal + int(syscall.SIGABRT)
)

var exitMeanings = map[int]string{
	exitSucceeded: "success", exitFailed: "failure", exitBadConfig: "bad flags", exitCrashed: "a crash",
	exitSignal + int(syscall.SIGINT): "a stop by SIGINT", exitSignal + int(syscall.SIGTERM): "a stop by SIGTERM",
	exitSignal + int(syscall.SIGHUP): "a stop by SIGHUP",
}

// stopped is how a role ends that was asked to.
type stopped struct{ signal syscall.Signal }

func (s stopped) Error() string { return "stopped: " + s.signal.String() }

func (c Config) exitCode(err error) int {
	if s, ok := errors.AsType[stopped](err); ok {
		return exitSignal + int(s.signal)
	}
	switch {
	case err == nil:
		return exitSucceeded
	case fault.Restartable(err):
		// Validate has checked it.
		code, _ := c.restartCode()
		return code
	case fault.HasReason(err, fault.BadConfig):
		return exitBadConfig
	}
	return exitFailed
}

// Failure is why a job or a trial failed.
type Failure struct {
	// Reason is a stable word, such as "bad_config" or "diverged". docs/status.md lists them.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Stack is where the error arose if that is known, and otherwise where it was recorded.
	Stack string `json:"stack"`
}

// FailureOf describes an error, or returns nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	e := fault.From(err, fault.Node{})
	return &Failure{Reason: cmp.Or(e.Reason, fault.Unexpected), Message: err.Error(), Stack: cmp.Or(e.Stack, string(debug.Stack()))}
}

// asError undoes FailureOf.
func (f *Failure) asError() error {
	return &fault.Error{Reason: f.Reason, Message: f.Message, Stack: f.Stack}
}

// end is the one place where a job gets its last state, whatever went wrong and wherever.
func (s *Status) end(err error) {
	s.Nodes, s.Partitions, s.Waiting, s.Error = nil, nil, "", nil
	if !fault.Restartable(err) {
		s.Dashboard = ""
	}
	_, wasStopped := errors.AsType[stopped](err)
	switch {
	case err == nil:
		s.State = stateSucceeded
	case wasStopped:
		s.State = stateStopped
	case fault.Restartable(err):
		s.State, s.Waiting = stateRestarting, "waiting for a restart: "+err.Error()
	default:
		s.State, s.Error = stateFailed, FailureOf(err)
	}
}
