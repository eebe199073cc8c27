package serve

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

// connectionKey finds a request's connection in its context.
type connectionKey struct{}

// handler answers a request, unless it returns an error.
type handler func(http.ResponseWriter, *http.Request) error

// scorer answers a request for scores, given its body. It must not keep the body.
type scorer func(w http.ResponseWriter, r *http.Request, body *body) error

func (s *Server) newREST() *http.Server {
	return &http.Server{
		Handler: s.routes(), ErrorLog: zap.NewStdLog(s.config.Log), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: replyTimeout, IdleTimeout: idleTimeout,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, c)
		},
	}
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(h handler, patterns ...string) {
		for _, pattern := range patterns {
			mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
				if err := h(w, r); err != nil {
					s.refuse(w, r, err)
				}
			})
		}
	}
	const model, version = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"
	route(s.getLive, "GET /v2/health/live", "GET /livez")
	route(s.getReady, "GET /v2/health/ready", "GET /readyz")
	route(s.getModelReady, "GET "+model+"/ready", "GET "+version+"/ready")
	route(s.getMetrics, "GET /metrics")
	route(s.guarded(s.getStatus), "GET /status", "GET /{$}")
	route(s.guarded(s.getServer), "GET /v2", "GET /v2/{$}")
	route(s.guarded(s.getModel), "GET "+model, "GET "+version)
	route(s.scoring(s.postTensors), "POST "+model+"/infer", "POST "+version+"/infer")
	route(s.scoring(s.postPredict), "POST /predict")
	route(s.scoring(s.postRecommend), "POST /recommend")
	route(noRoute, "/")
	return mux
}

func noRoute(w http.ResponseWriter, r *http.Request) error {
	if path := r.URL.Path; path == "/predict" || path == "/recommend" || r.Method != http.MethodPost && strings.HasSuffix(path, "/infer") {
		w.Header().Set("Allow", http.MethodPost)
		return because(reasonMethod, codes.Unimplemented, "%.80q takes a POST", path)
	}
	return fault.New(codes.NotFound,
		"there is no %.10s %.80q; try POST /predict, POST /v2/models/NAME/infer or GET /status", r.Method, r.URL.Path)
}

func (s *Server) checkCaller(r *http.Request) error {
	if err := s.guard.refusePages(r); err != nil {
		return err
	}
	return s.guard.admit(r.Header.Get("Authorization"), r.Context().Value(connectionKey{}).(*connection).certified)
}

func (s *Server) guarded(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := s.checkCaller(r); err != nil {
			return err
		}
		return h(w, r)
	}
}

// scoring admits a request for scores, reads its body, and counts it.
func (s *Server) scoring(score scorer) handler {
	answer := s.guarded(func(w http.ResponseWriter, r *http.Request) error {
		body := &body{server: s}
		defer body.release()
		if err := body.read(r); err != nil {
			return err
		}
		return score(w, r, body)
	})
	return func(w http.ResponseWriter, r *http.Request) error {
		began := time.Now()
		err := answer(w, r)
		code := "200"
		if err != nil {
			code = strconv.Itoa(httpStatus(failureOf(err)))
		}
		s.metrics.count(protocolREST, code, began, err)
		return err
	}
}

func (s *Server) getLive(w http.ResponseWriter, _ *http.Request) error {
	return s.sendValue(w, http.StatusOK, map[string]bool{"live": true})
}

func (s *Server) getReady(w http.ResponseWriter, _ *http.Request) error {
	ready := s.ready()
	return s.sendValue(w, statusOfReadiness(ready), map[string]bool{"ready": ready})
}

func (s *Server) getModelReady(w http.ResponseWriter, r *http.Request) error {
	ready, err := s.modelReady(r.PathValue("name"), r.PathValue("version"))
	if err != nil {
		return err
	}
	return s.sendValue(w, statusOfReadiness(ready), map[string]any{"name": s.config.Name, "ready": ready})
}

func statusOfReadiness(ready bool) int {
	if ready {
		return http.StatusOK
	}
	return http.StatusServiceUnavailable
}

func (s *Server) getMetrics(w http.ResponseWriter, r *http.Request) error {
	if err := s.guard.refusePages(r); err != nil {
		return err
	}
	s.metrics.handler.ServeHTTP(w, r)
	return nil
}

func (s *Server) getStatus(w http.ResponseWriter, _ *http.Request) error {
	return s.sendValue(w, http.StatusOK, s.status())
}

func (s *Server) getServer(w http.ResponseWriter, _ *http.Request) error {
	return s.sendValue(w, http.StatusOK, s.describeServer())
}

func (s *Server) getModel(w http.ResponseWriter, r *http.Request) error {
	description, err := s.describeModel(r.PathValue("name"), r.PathValue("version"))
	if err != nil {
		return err
	}
	return s.sendValue(w, http.StatusOK, description)
}

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	failure := s.failure(err)
	status := httpStatus(failure)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="Muster"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	// To keep the connection, the HTTP server would wait for the rest of the body before it sends the refusal.
	if r.ContentLength != 0 && status != http.StatusBadRequest && status != http.StatusServiceUnavailable {
		w.Header().Set("Connection", "close")
	}
	// Text always has a JSON form.
	_ = s.sendValue(w, status, map[string]string{"error": failure.Message})
}

func (s *Server) sendValue(w http.ResponseWriter, status int, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	s.send(w, status, jsonType, append(text, '\n'))
	return nil
}

// These are shared by all replies, which saves allocating them.
var (
	jsonType   = []string{"application/json"}
	binaryType = []string{"application/octet-stream"}
	noSniffing = []string{"nosniff"}
)

func (s *Server) send(w http.ResponseWriter, status int, contentType []string, reply []byte) {
	header := w.Header()
	header["Content-Type"] = contentType
	header["X-Content-Type-Options"] = noSniffing
	header["Content-Length"] = []string{strconv.Itoa(len(reply))}
	if s.closing.Load() {
		header.Set("Connection", "close")
	}
	w.WriteHeader(status)
	// An error says that the client has left.
	_, _ = w.Write(reply)
}
