package launch

import (
	"cmp"
	"errors"
	"runtime/debug"

	"github.com/muster/muster/internal/fault"
)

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

// end sets the last state of a job from the error that ended it. Every way to end goes through here.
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
