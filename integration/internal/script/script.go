package script

import (
	"context"
	"encoding/json"
	"net"
	"os"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/closure"
)

// The program's environment.
const (
	// SocketVariable holds the path of the test's socket.
	SocketVariable = "SCRIPT_SOCKET"
	// BuildVariable makes the program stand in for another build: [Lacking] or [Different].
	BuildVariable = "SCRIPT_BUILD"
	// EarlyExitVariable names a role whose processes exit with [EarlyExitCode] before they join.
	EarlyExitVariable = "SCRIPT_EARLY_EXIT"
	// PartitionsVariable holds the job's number of partitions, which has no flag.
	PartitionsVariable = "SCRIPT_PARTITIONS"

	Lacking       = "lacking"
	Different     = "different"
	EarlyExitCode = 7
)

// Gate is a place where the program waits for the test.
type Gate string

// The gates.
const (
	// Orders is where a program arrives when it is ready to take orders from the test.
	Orders Gate = "orders"
	// Before and Between are before a step's first push and its second.
	Before  Gate = "before"
	Between Gate = "between"
	// Pushed is after the second push of a step that ignores cancellation, with that push's error as its note.
	Pushed Gate = "pushed"
	// Midway is in the program itself.
	Midway Gate = "midway"
)

// Arrival says who has come to a gate.
type Arrival struct {
	Gate  Gate
	PID   int
	Piece int
	Note  string
}

// Arrive announces an arrival, and returns its connection.
func Arrive(v Arrival) (net.Conn, error) {
	conn, err := net.Dial("unix", os.Getenv(SocketVariable))
	if err != nil {
		return nil, err
	}
	v.PID = os.Getpid()
	if err := json.NewEncoder(conn).Encode(v); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Wait returns when the test releases the caller from the gate, or ctx ends.
func Wait(ctx context.Context, v Arrival) error {
	conn, err := Arrive(v)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err = conn.Read(make([]byte, 1))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Action is something that a step does between its pushes.
type Action string

// The actions.
const (
	Fail    Action = "fail"
	Panic   Action = "panic"
	Exit    Action = "exit"
	Diverge Action = "diverge"
	// CallService calls a gRPC service at Step.Service, and returns its error.
	CallService Action = "call"
	// Spin keeps every core busy until the gate Between lets it go.
	Spin Action = "spin"
	// Tear has a step of the scenario "heavy" die while it copies its push to shared memory.
	Tear Action = "tear"
)

// ArenaName begins the name of each arena of shared memory in a process's list of mappings.
const ArenaName = "/memfd:muster-payloads"

// Step describes a closure. Each pushes twice, to a counter, to a small model, and to [RowsPerStep] rows of its own.
type Step struct {
	// Gate, if set, holds the steps from the piece HoldFrom on.
	Gate     Gate
	HoldFrom int
	// IgnoresCancel makes the step go on after it has been cancelled.
	IgnoresCancel bool
	Action        Action
	Service       string
}

// RowsPerStep is enough for a step to touch each of a few servers.
const RowsPerStep = 64

// Outcome is what a step returns.
type Outcome struct {
	PID int
	// Opener is the process that opened the step's resource, and Opened is how often that process has opened it.
	Opener, Opened int
}

// The program's scheduling profiles.
const (
	// ZoneA takes only workers with the label zone=a.
	ZoneA = "zone-a"
	// ScoredZoneB has a scorer that rules out all but those with zone=b.
	ScoredZoneB = "scored-zone-b"
	// Panicking has a scorer that panics.
	Panicking = "panicking"
)

// Batch is the steps for the pieces from First on.
type Batch struct {
	Step
	First, Count int
	Profile      string
	// Round is the number of steps in a round, if the batch runs as a pass.
	Round int
}

// Audit is what the servers hold.
type Audit struct {
	Pushes int64
	// Rows counts the steps' own rows by their value.
	Rows map[string]int
	// Model is a digest of the model's bits.
	Model string
}

// A step's row has one of these values only if each of its pushes was applied once.
// The first also needs the optimizer's state to have stayed with the row.
const (
	OnceEach        = "2.5"
	OnceEachInRound = "2"
)

// Reply answers an order.
type Reply struct {
	Err     *Error
	Outcome Outcome
	Audit   Audit
}

// Error is an error as the program saw it.
type Error struct {
	// Code is from status.Code, and Unavailable from errors.Is.
	Code        codes.Code
	Unavailable bool
	Text        string
	// Bare is the error itself if it is a coordinator.Error that nothing wraps.
	Bare *closure.Error
}
