package launch

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/observe/dashboard"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

const (
	sampleEvery = time.Second
	// lastWrite is the most that the history may delay an exit.
	lastWrite = 3 * time.Second
)

// observer keeps a coordinator's history and serves its dashboard.
type observer struct {
	l        *leader
	recorder *dashboard.Recorder
	// server is nil if the dashboard is off.
	server   *dashboard.Server
	quit     chan struct{}
	sampling sync.WaitGroup
	// last is the status that the coordinator ended with.
	last atomic.Pointer[Status]
}

// observe starts the history and the dashboard, once the generation is claimed. It takes over the listener, which may be nil.
func (l *leader) observe(listener *net.TCPListener) *observer {
	c := l.config
	o := &observer{l: l, quit: make(chan struct{}), recorder: dashboard.NewRecorder(dashboard.Config{
		Store: l.owned, Generation: l.folder.Generation, Every: mediumOf(c.Out).historyEvery,
		Superseded: l.withholdsHistory, Log: l.log,
	})}
	if restarts := l.folder.Generation - 1; restarts == 0 {
		o.recorder.Note("started", "the job starts", false)
	} else {
		o.recorder.Note("restart", fmt.Sprintf("a new coordinator takes over (restart %d)", restarts), true)
	}
	if listener != nil {
		o.server = l.serveDashboard(listener, o.view)
		if o.server != nil {
			l.edit(func(s *Status) { s.Dashboard = dashboard.URL(listener, c.Access.Advertise) })
		}
	}
	o.sampling.Go(func() {
		for {
			select {
			case <-time.After(sampleEvery):
				o.sample()
			case <-o.quit:
				return
			}
		}
	})
	return o
}

// note records an event of package coord, which calls it under a lock. It must not block.
func (o *observer) note(kind, message string) {
	// A fault is written at once, as more trouble often follows and may end this process.
	faulty := strings.Contains(kind, "lost") || strings.Contains(kind, "failed")
	// So is a checkpoint, as a job that resumes from it never records the earlier points again.
	o.recorder.Note(kind, message, faulty || kind == "checkpoint")
}

func (o *observer) sample() Status {
	s, _ := o.l.snapshot()
	usage := dashboard.Usage{Spent: dashboard.Spent(s.Time)}
	for _, n := range s.Nodes {
		if n.Role == pb.RoleServer {
			usage.Server = max(usage.Server, n.Load/float64(max(n.Cores, 1)))
		}
		if o.l.parent != nil {
			usage.Machine += n.Load / float64(runtime.GOMAXPROCS(0))
		}
	}
	o.recorder.Sample(dashboard.Sample{Applied: s.Progress.ExamplesApplied, Usage: usage})
	return s
}

func (o *observer) view() dashboard.View[Status] {
	s := o.last.Load()
	if s == nil {
		now, _ := o.l.snapshot()
		s = &now
	}
	return dashboard.View[Status]{Name: storage.FolderName(o.l.config.Out), Status: *s, History: o.recorder.History(), Ended: s.Ended()}
}

// end records how the coordinator ends, after the last status has been written. If it was fenced, end writes nothing more.
func (o *observer) end(err error) {
	close(o.quit)
	o.sampling.Wait()
	var closing sync.WaitGroup
	defer closing.Wait()
	s := o.sample()
	s.end(err)
	s = s.stamped()
	o.last.Store(&s)
	if errors.Is(err, errFenced) {
		o.recorder.Close(0)
	} else {
		message := "the job has " + s.State
		if s.Error != nil {
			message = s.Error.Message
		} else if s.State == stateRestarting {
			message = s.Waiting
		}
		o.recorder.Note(s.State, message, false)
		closing.Go(func() { o.recorder.Close(lastWrite) })
	}
	if o.server == nil {
		return
	}
	// A coordinator that ends the job as soon as it has taken over must still tell its predecessor's pages.
	if s.Ended() && s.Restarts > 0 {
		o.server.AwaitPages()
	}
	o.server.Close()
}
