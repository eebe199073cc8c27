package monitor

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/internal/pb"
)

// collector reads its values as it is scraped, so a node that nobody scrapes pays nothing.
type collector Config

// Describe lists no metrics, because a coordinator's set of metrics changes as the job goes on.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out, m := sink(metrics), c.Meter
	out.gaugesBy("role", "ready", "1 while the node is part of a job.", map[string]float64{c.Role: oneIf(m.Ready.Load())})
	out.counter("connections_refused_total", "Connections that failed to prove that they belong to the job.", m.Refused.Load())
	if c.Role != pb.RoleCoordinator {
		out.counter("sessions_total", "Times that the node has joined a coordinator.", m.Sessions.Load())
	}
	switch c.Role {
	case pb.RoleWorker:
		out.counter("worker_closures_total", "Closures that the worker has run, repeats included.", m.Closures.Load())
		out.counter("worker_closure_failures_total", "Closures that returned an error.", m.Failures.Load())
		out.time("worker_busy_seconds_total", "Time that the worker's closures have spent, by activity.",
			Time{seconds(&m.Reading), seconds(&m.Pulling), seconds(&m.Computing), seconds(&m.Pushing)})
	case pb.RoleServer:
		out.counter("ps_shared_bytes_total", "Bytes received and sent that lay in shared memory.", m.Shared.Load())
		out.counter("ps_received_bytes_total", "Bytes of the pulls and pushes that the server has been sent.", m.Received.Load())
		out.counter("ps_sent_bytes_total", "Bytes of its replies to them.", m.Sent.Load())
	case pb.RoleCoordinator:
		if job := c.Job(); job != nil {
			job.collect(out)
		}
	}
}

func seconds(nanoseconds *atomic.Int64) float64 { return time.Duration(nanoseconds.Load()).Seconds() }
