package launch

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// stopped is the error with which a role ends after a signal or a request to stop.
type stopped struct{ signal syscall.Signal }

func (s stopped) Error() string { return "stopped: " + s.signal.String() }

// listenForSignals cancels stop at the first SIGINT, SIGTERM or SIGHUP, with a stopped as its cause. If impatient is set,
// a later SIGINT closes hurry. A supervisor's child is never impatient, as one stop may reach it from the supervisor and from outside.
func listenForSignals(impatient bool) (stop context.Context, hurry <-chan struct{}, release func()) {
	signals, done, hurried := make(chan os.Signal, 4), make(chan struct{}), make(chan struct{})
	// SIGPIPE is taken so that a closed standard output does not end the job.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	// Under nohup the job is meant to outlive its terminal.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	stop, cancel := context.WithCancelCause(context.Background())
	go func() {
		for {
			select {
			case received := <-signals:
				if received == syscall.SIGINT && stop.Err() != nil && impatient {
					close(hurried)
					return
				}
				if received != syscall.SIGPIPE {
					cancel(stopped{received.(syscall.Signal)})
				}
			case <-done:
				return
			}
		}
	}()
	return stop, hurried, func() {
		signal.Stop(signals)
		close(done)
		cancel(nil)
	}
}
