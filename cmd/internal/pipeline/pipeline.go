// Package pipeline runs "muster run --follow" and "muster serve" side by side, and uses them as a user's programs would:
// it renames files into a folder, and asks for scores over HTTP.
package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/muster/muster/cmd/internal/child"
	"github.com/muster/muster/job"
)

// The subfolders that hold the stream and the job.
const (
	Events = "events"
	Job    = "job"
)

var servedAt = regexp.MustCompile(`(?m)^serving .* at (http://\S+)\n`)

// Pipeline is a job that follows a folder, and a server of its model.
type Pipeline struct {
	// URL is the server's.
	URL string

	dir             string
	trainer, server *child.Process
	client          http.Client
	files           int
}

// RunArgs returns the arguments of the job's command, which runs in the pipeline's folder.
func RunArgs(flags ...string) []string {
	return slices.Concat([]string{"run", "--follow", "--train", Events, "--out", Job, "--set", "publish.every=1s"}, flags)
}

// Start starts both in a folder that has no stream yet. The flags are more for the job.
func Start(ctx context.Context, dir string, flags ...string) (_ *Pipeline, err error) {
	if err := os.MkdirAll(filepath.Join(dir, Events), 0o777); err != nil {
		return nil, err
	}
	p := &Pipeline{dir: dir, client: http.Client{Timeout: time.Minute}}
	if p.trainer, err = child.Muster(dir, "run.log", RunArgs(flags...)...); err != nil {
		return nil, err
	}
	if p.server, err = child.Muster(dir, "serve.log", "serve", Job, "--listen", "127.0.0.1:0", "--drain-delay", "0s"); err != nil {
		p.trainer.Stop()
		return nil, err
	}
	if err := p.Await(ctx, "the server's address", func() bool { return servedAt.MatchString(p.server.Output()) }); err != nil {
		p.Stop()
		return nil, err
	}
	p.URL = servedAt.FindStringSubmatch(p.server.Output())[1]
	return p, nil
}

// Stop ends both, and leaves their folder.
func (p *Pipeline) Stop() {
	p.client.CloseIdleConnections()
	p.server.Stop()
	p.trainer.Stop()
}

// Await waits for a condition, while both run.
func (p *Pipeline) Await(ctx context.Context, what string, done func() bool) error {
	return child.Await(ctx, what, done, p.trainer, p.server)
}

// Add renames a new CSV file into the stream. One goroutine at a time may call it.
func (p *Pipeline) Add(csv []byte) error {
	draft := filepath.Join(p.dir, "next.csv")
	if err := os.WriteFile(draft, csv, 0o666); err != nil {
		return err
	}
	p.files++
	return os.Rename(draft, filepath.Join(p.dir, Events, fmt.Sprintf("%06d.csv", p.files)))
}

// Status returns the job's, which is empty until it has one.
func (p *Pipeline) Status() job.Status {
	status, _ := job.ReadStatus(filepath.Join(p.dir, Job))
	return status
}

// Served returns how many examples the version that is being served has learned from, or 0 if that is not known.
func (p *Pipeline) Served(ctx context.Context) int64 {
	var reply struct {
		Examples int64 `json:"examples"`
	}
	if err := p.ask(ctx, http.MethodGet, "/status", nil, &reply); err != nil {
		return 0
	}
	return reply.Examples
}

// Row has a cell for each column, by name.
type Row map[string]any

// Score returns the served probabilities of some rows, and the version that gave them.
func (p *Pipeline) Score(ctx context.Context, rows []Row) (probabilities []float64, version int64, err error) {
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
	if err := p.ask(ctx, http.MethodPost, "/predict", request, &reply); err != nil {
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

func (p *Pipeline) ask(ctx context.Context, method, path string, body []byte, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, p.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := p.client.Do(request)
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
