// Package child runs the commands that the demo and the benchmarks start beside themselves.
package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/internal/serve"
)

const (
	// patience bounds every wait for a process.
	patience  = 5 * time.Minute
	lookEvery = 20 * time.Millisecond
)

// Process is a running command. Its owner must call Stop.
type Process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start runs a program in a folder, and writes what it prints to a file there.
func Start(dir, log, program string, args ...string) (*Process, error) {
	p := &Process{cmd: exec.Command(program, args...), log: filepath.Join(dir, log), ended: make(chan struct{})}
	output, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = dir, output, output, attributes()
	// A server would take up a token that is meant for another, and then refuse its own clients.
	p.cmd.Env = append(p.cmd.Environ(), serve.TokenVariable+"=")
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		// ProcessState has the outcome.
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	return p, nil
}

// Muster is Start for another command of this program.
func Muster(dir, log string, args ...string) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return Start(dir, log, self, args...)
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended returns the exit code, and whether there is one yet.
func (p *Process) Ended() (code int, ended bool) {
	select {
	case <-p.ended:
		return p.cmd.ProcessState.ExitCode(), true
	default:
		return 0, false
	}
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	// A log that cannot be read has nothing to add to an error.
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Stop asks the process to end, and kills it if it has not after a minute.
func (p *Process) Stop() {
	// Both fail only if it has ended.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	kill := time.AfterFunc(time.Minute, func() { _ = p.cmd.Process.Kill() })
	defer kill.Stop()
	<-p.ended
}

// Await waits for a condition, and fails if one of the processes ends before it holds.
func Await(ctx context.Context, what string, done func() bool, needed ...*Process) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		for _, p := range needed {
			if _, ended := p.Ended(); ended && !done() {
				output := strings.TrimSpace(p.Output())
				return fmt.Errorf("waiting for %s: a process has ended with %v:\n%s", what, p.cmd.ProcessState, output)
			}
		}
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
	return nil
}
