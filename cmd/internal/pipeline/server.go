package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/muster/muster/cmd/internal/child"
	"github.com/muster/muster/cmd/internal/serve"
)

var servedAt = regexp.MustCompile(`(?m)^serving .* at (http://\S+)\n`)

// Server is a running "muster serve". Its owner must stop its Process.
type Server struct {
	URL     string
	Process *child.Process

	client http.Client
}

// Serve starts a server in a folder, with its log there, and waits until it listens on a free port. It may have no model yet.
// The arguments name the job's folder, and may have more flags.
func Serve(ctx context.Context, dir, log string, args ...string) (*Server, error) {
	process, err := child.Muster(dir, log, slices.Concat([]string{"serve", "--listen", "127.0.0.1:0", "--drain-delay", "0s"}, args)...)
	if err != nil {
		return nil, err
	}
	if err := child.Await(ctx, "the server's address", func() bool { return servedAt.MatchString(process.Output()) }, process); err != nil {
		process.Stop()
		return nil, err
	}
	return &Server{URL: servedAt.FindStringSubmatch(process.Output())[1], Process: process, client: http.Client{Timeout: time.Minute}}, nil
}

// Serving returns the server's status, which is empty if it does not answer.
func (s *Server) Serving(ctx context.Context) (status serve.Status) {
	if err := s.ask(ctx, http.MethodGet, "/status", nil, &status); err != nil {
		return serve.Status{}
	}
	return status
}

// Served returns how many examples the version that is being served has learned from, or 0 if that is not known.
func (s *Server) Served(ctx context.Context) int64 { return s.Serving(ctx).Examples }

// Row has a cell for each column, by name.
type Row map[string]any

// Score returns the served probabilities of some rows, and the version that gave them.
func (s *Server) Score(ctx context.Context, rows []Row) (probabilities []float64, version int64, err error) {
	request, err := json.Marshal(rows)
	if err != nil {
		return nil, 0, err
	}
	var reply struct {
		Version     int64 `json:"version"`
		Predictions []struct {
			Probability float64 `json:"probability"`
		} `json:"predictions"`
	}
	if err := s.ask(ctx, http.MethodPost, "/predict", request, &reply); err != nil {
		return nil, 0, err
	}
	if len(reply.Predictions) != len(rows) {
		return nil, 0, fmt.Errorf("%d rows got %d predictions", len(rows), len(reply.Predictions))
	}
	for _, prediction := range reply.Predictions {
		probabilities = append(probabilities, prediction.Probability)
	}
	return probabilities, reply.Version, nil
}

func (s *Server) ask(ctx context.Context, method, path string, body []byte, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s got %s: %.200s", method, path, response.Status, text)
	}
	return json.Unmarshal(text, reply)
}
