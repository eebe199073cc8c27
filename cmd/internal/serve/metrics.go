package serve

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	protocolREST, protocolGRPC = "rest", "grpc"
	maxScrapes                 = 8
)

// metrics have no label whose value a client chooses.
type metrics struct {
	handler            http.Handler
	requests           *prometheus.CounterVec
	latency            *prometheus.HistogramVec
	rows, ids, unseen  prometheus.Counter
	refusedConnections prometheus.Counter
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("muster_serve_", registry))
	counter := func(name, help string) prometheus.Counter {
		return add.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string, value func() float64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("version", "The version that is served, or 0.", func() float64 { return float64(s.State().Version) })
	gauge("version_age_seconds", "The time since the served version was cut.", func() float64 { return s.status().AgeSeconds })
	gauge("problem", "1 while a later version is passed over, or the folder cannot be read.", func() float64 {
		if s.State().Problem != "" {
			return 1
		}
		return 0
	})
	gauge("requests_in_flight", "Requests that hold a slot.", func() float64 { return float64(len(s.requests)) })
	gauge("connections", "Open connections.", func() float64 { return float64(s.port.connections()) })
	add.NewCounterFunc(prometheus.CounterOpts{Name: "versions_loaded_total", Help: "Versions that were moved to."},
		func() float64 { return float64(s.State().Loaded) })
	add.NewCounterFunc(prometheus.CounterOpts{Name: "versions_refused_total", Help: "Versions that were passed over."},
		func() float64 { return float64(s.State().Refused) })
	return &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
		requests: add.NewCounterVec(prometheus.CounterOpts{
			Name: "requests_total", Help: "Requests for scores, by their HTTP status or gRPC code.",
		}, []string{"protocol", "code"}),
		latency: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "request_duration_seconds", Help: "The time from a request's headers to its reply, for those that were scored.",
			Buckets: prometheus.ExponentialBuckets(50e-6, 2, 18),
		}, []string{"protocol"}),
		rows:               counter("rows_total", "Rows that were scored."),
		ids:                counter("ids_total", "Ids that were looked up."),
		unseen:             counter("unseen_ids_total", "Ids that the model had no row for."),
		refusedConnections: counter("connections_refused_total", "Connections that were closed for being past the limit."),
	}
}

// count notes the end of a request for scores.
func (m *metrics) count(protocol, code string, began time.Time, err error) {
	m.requests.WithLabelValues(protocol, code).Inc()
	if err == nil {
		m.latency.WithLabelValues(protocol).Observe(time.Since(began).Seconds())
	}
}
