// Package monitor serves a node's probes, Prometheus metrics and profiles over HTTP.
package monitor

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/muster/muster/internal/observe/meter"
)

const (
	maxConnections = 256
	maxScrapes     = 8
	maxHeaderBytes = 16 << 10
	readTimeout    = 5 * time.Second
	scrapeTimeout  = 8 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 90 * time.Second
)

// Config describes the node that is served.
type Config struct {
	Role  string
	Meter *meter.Meter
	// Job is set only on a coordinator. It returns nil until the coordinator leads the job.
	Job   func() *Job
	Pprof bool
	Log   *zap.Logger
}

// Serve answers on the listener, which it owns, until stop is called.
func Serve(listener net.Listener, c Config) (stop func()) {
	server := &http.Server{
		Handler: c.routes(), ErrorLog: zap.NewStdLog(c.Log.Named("http")), MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			c.Log.Error("probes and metrics are no longer served", zap.Error(err))
		}
	}()
	return func() {
		server.Close()
		<-ended
	}
}

func (c Config) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector(c))
	routes := http.NewServeMux()
	// Liveness depends on no other node, or one failure would have a scheduler restart them all.
	routes.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !c.Meter.Ready.Load() {
			http.Error(w, "not part of a job yet", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog: zap.NewStdLog(c.Log.Named("metrics")), ErrorHandling: promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes, Timeout: scrapeTimeout,
	}))
	if c.Pprof {
		addProfiles(routes)
	}
	return routes
}
