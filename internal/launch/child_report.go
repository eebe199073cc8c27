package launch

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
)

const (
	// A coordinator reports at least this often, and a child waits this long for its supervisor to take a report.
	reportEvery    = 500 * time.Millisecond
	maxReportBytes = 64 << 20
)

// report is a line of JSON that a child sends to its supervisor. Unlike the status file, it gets through when the disk is full.
type report struct {
	Joined bool `json:",omitempty"`
	// Only a coordinator sends these five. Mark differs from an earlier coordinator's only if some progress has lasted.
	Status *Status       `json:",omitempty"`
	Mark   uint64        `json:",omitempty"`
	Stage  stage         `json:",omitempty"`
	Proof  records.Proof `json:",omitzero"`
	// CaughtUp says that the job has done all that its feeds hold, or that its program waits, as for its first data.
	CaughtUp bool `json:",omitempty"`
	// Outcome is set in a child's last report, and in no other.
	Outcome *outcome `json:",omitempty"`
}

// outcome is how a child ended. The zero value is success. A child that ends without one has crashed or was killed.
type outcome struct {
	// StoppedBy is the signal that asked the child to stop, if that is why it ended.
	StoppedBy syscall.Signal
	Failure   *Failure
	// Restartable says that a new coordinator can get past the failure.
	Restartable bool
}

func outcomeOf(err error) *outcome {
	if s, ok := errors.AsType[stopped](err); ok {
		return &outcome{StoppedBy: s.signal}
	}
	return &outcome{Failure: FailureOf(err), Restartable: fault.Restartable(err)}
}

// reporter is a child's end of the pipe that carries its reports.
type reporter struct {
	pipe *os.File
	last sync.Once
	// delivered is closed when the last report is in the pipe.
	delivered chan struct{}
}

func newReporter(pipe *os.File) *reporter {
	return &reporter{pipe: pipe, delivered: make(chan struct{})}
}

// send drops the report if the supervisor is frozen and the pipe is full.
func (s *reporter) send(r report) { s.write(r, time.Now().Add(reportEvery)) }

// sendLast sends r as the last report, with err as the outcome, unless the last report has been sent already.
//
// This report is never dropped. If the supervisor is frozen, sendLast returns and the write goes on until
// the supervisor wakes or dies. The process must therefore wait for delivered before it exits.
func (s *reporter) sendLast(r report, err error) {
	s.last.Do(func() {
		r.Outcome = outcomeOf(err)
		go func() {
			defer close(s.delivered)
			s.write(r, time.Time{})
		}()
		select {
		case <-s.delivered:
		case <-time.After(reportEvery):
		}
	})
}

func (s *reporter) write(r report, deadline time.Time) {
	if line, err := json.Marshal(r); err == nil {
		_ = s.pipe.SetWriteDeadline(deadline)
		// The first newline ends an earlier line that its deadline cut short.
		_, _ = fmt.Fprintf(s.pipe, "\n%s\n", line)
	}
}

// readReports passes on each report in a pipe. It returns at the pipe's end, or when the read deadline has passed and the pipe is empty.
func readReports(pipe *os.File, take func(*report)) {
	lines := bufio.NewScanner(drainingReader{pipe})
	lines.Buffer(nil, maxReportBytes)
	for lines.Scan() {
		r := new(report)
		if json.Unmarshal(lines.Bytes(), r) == nil {
			take(r)
		}
	}
}

// drainingReader is a pipe whose read deadline ends the waiting for more data, but loses none that is already there.
type drainingReader struct{ pipe *os.File }

func (d drainingReader) Read(buffer []byte) (int, error) {
	n, err := d.pipe.Read(buffer)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	raw, err := d.pipe.SyscallConn()
	if err == nil {
		// The pipe does not block, so this read fails if it is empty.
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
	}
	if err != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
