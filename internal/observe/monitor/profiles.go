package monitor

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"
)

const maxSeconds = 300

// addProfiles serves what go tool pprof and go tool trace ask for. Package net/http/pprof would too,
// but importing it puts the profiles on http.DefaultServeMux, which a user's program may serve to the world.
func addProfiles(routes *http.ServeMux) {
	routes.HandleFunc("GET /debug/pprof/{$}", listProfiles)
	routes.HandleFunc("GET /debug/pprof/{name}", writeProfile)
	routes.Handle("GET /debug/pprof/profile", recording{pprof.StartCPUProfile, pprof.StopCPUProfile, "30"})
	routes.Handle("GET /debug/pprof/trace", recording{trace.Start, trace.Stop, "1"})
}

func listProfiles(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, "profile?seconds=30\ntrace?seconds=1\n")
	for _, profile := range pprof.Profiles() {
		fmt.Fprintln(w, profile.Name())
	}
}

func writeProfile(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	profile := pprof.Lookup(r.PathValue("name"))
	debug, err := strconv.ParseUint(cmp.Or(query.Get("debug"), "0"), 10, 8)
	switch {
	case profile == nil:
		http.Error(w, "no such profile: /debug/pprof/ lists them", http.StatusNotFound)
	case err != nil:
		http.Error(w, "debug must be 0, 1 or 2", http.StatusBadRequest)
	case query.Has("seconds"):
		const advice = "only profile and trace take seconds: fetch this one twice, and give the first to go tool pprof -base"
		http.Error(w, advice, http.StatusBadRequest)
	default:
		if query.Get("gc") == "1" {
			runtime.GC()
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		if debug > 0 {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		}
		// It fails only if the client has gone.
		_ = profile.WriteTo(w, int(debug))
	}
}

// recording is a profile that is taken over some seconds, one at a time.
type recording struct {
	start          func(io.Writer) error
	stop           func()
	defaultSeconds string
}

func (rec recording) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("seconds"), rec.defaultSeconds))
	if err != nil || seconds < 1 || seconds > maxSeconds {
		http.Error(w, fmt.Sprint("seconds must be a whole number from 1 to ", maxSeconds), http.StatusBadRequest)
		return
	}
	length := time.Duration(seconds) * time.Second
	// It fails only if the client has gone.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + writeTimeout))
	w.Header().Set("Content-Type", "application/octet-stream")
	if err := rec.start(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer rec.stop()
	select {
	case <-time.After(length):
	case <-r.Context().Done():
	}
}
