package launch

import (
	"errors"
	"net"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/observe/monitor"
	"github.com/muster/muster/internal/pb"
)

// startMonitor serves the probes and metrics of a coordinator, a worker or a server, and sets httpAddr.
func (p *process) startMonitor() (stop func(), err error) {
	access := p.config.Access
	if access.HTTP == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", access.HTTP)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fault.Because(fault.PortInUse, codes.FailedPrecondition,
			"%s is in use: stop what listens there, or give --http another port", access.HTTP)
	} else if err != nil {
		return nil, setting.Invalid("--http %s: %v", access.HTTP, err)
	}
	p.httpAddr = listener.Addr().String()
	p.log.Info("serving probes and metrics", zap.String("http", p.httpAddr))
	config := monitor.Config{Role: p.config.Role, Meter: p.meter, Job: p.jobMetrics, Pprof: access.Pprof, Log: p.log}
	return monitor.Serve(listener, config), nil
}

func (p *process) jobMetrics() *monitor.Job {
	l := p.leading.Load()
	if l == nil {
		return nil
	}
	s, _ := l.snapshot()
	j := &monitor.Job{
		States: map[string]float64{
			stateStarting: 0, stateRunning: 0, stateRestarting: 0, stateSucceeded: 0, stateFailed: 0, stateStopped: 0,
		},
		Waiting: s.Waiting != "", CheckpointFailing: s.CheckpointError != "", ConfigRefused: s.ConfigError != "",
		Restarts: int64(s.Restarts), Fallbacks: s.Fallbacks,
		Planned: s.Progress.ExamplesTotal, Applied: s.Progress.ExamplesApplied, BadRows: s.Progress.BadRows, Metrics: s.Metrics,
		Nodes: map[string]float64{pb.RoleWorker: 0, pb.RoleServer: 0}, Trials: map[string]float64{},
		Replicas: p.config.Cluster.Replicas, Time: monitor.Time(s.Time), Following: followingMetrics(s.Following),
	}
	j.States[s.State] = 1
	for _, n := range s.Nodes {
		j.Nodes[n.Role]++
	}
	for _, trial := range s.Trials {
		j.Trials[trial.State]++
	}
	if held := s.Partitions; held != nil {
		j.Partitions, j.SingleCopy, j.Moving = held.Total, held.SingleCopy, held.Moving
	}
	return j
}

func followingMetrics(f *Following) *monitor.Following {
	if f == nil {
		return nil
	}
	m := &monitor.Following{
		LagSeconds: f.LagSeconds, LagFiles: f.LagFiles, LagRecords: f.LagRecords,
		Files: f.Files, LateFiles: f.LateFiles, ChangedFiles: f.ChangedFiles,
		SourceFailing: f.SourceError != "", PublishFailing: f.PublishError != "", Metrics: f.Metrics, MetricRows: f.MetricRows,
	}
	if p := f.Published; p != nil {
		m.Version, m.VersionExamples, m.VersionAge = p.Version, p.Examples, max(time.Since(p.At), 0)
	}
	return m
}
