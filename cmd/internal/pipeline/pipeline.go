// Package pipeline runs "muster run --follow" and "muster serve" side by side, and uses them as a user's programs would:
// it renames files into a folder, and asks for scores over HTTP.
package pipeline

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster/muster/cmd/internal/child"
	"github.com/muster/muster/job"
)

// The subfolders that hold the stream and the job.
const (
	Events = "events"
	Job    = "job"
)

// Stream is the subfolder Events of a folder, to which files are added.
type Stream struct {
	dir   string
	files int
}

// NewStream makes the subfolder.
func NewStream(dir string) (*Stream, error) {
	return &Stream{dir: dir}, os.MkdirAll(filepath.Join(dir, Events), 0o777)
}

// Add renames a new CSV file into the stream. One goroutine at a time may call it.
func (s *Stream) Add(csv []byte) error {
	draft := filepath.Join(s.dir, "next.csv")
	if err := os.WriteFile(draft, csv, 0o666); err != nil {
		return err
	}
	s.files++
	return os.Rename(draft, filepath.Join(s.dir, Events, fmt.Sprintf("%06d.csv", s.files)))
}

// Pipeline is a job that follows a stream, and a server of its model.
type Pipeline struct {
	*Stream
	*Server
	trainer *child.Process
}

// RunArgs returns the arguments of the job's command, which runs in the pipeline's folder.
func RunArgs(flags ...string) []string {
	return slices.Concat([]string{"run", "--follow", "--train", Events, "--out", Job, "--set", "publish.every=1s"}, flags)
}

// Start starts both in a folder that has no stream yet. The flags are more for the job.
func Start(ctx context.Context, dir string, flags ...string) (_ *Pipeline, err error) {
	p := &Pipeline{}
	if p.Stream, err = NewStream(dir); err != nil {
		return nil, err
	}
	if p.trainer, err = child.Muster(dir, "run.log", RunArgs(flags...)...); err != nil {
		return nil, err
	}
	if p.Server, err = Serve(ctx, dir, "serve.log", Job); err != nil {
		p.trainer.Stop()
		return nil, err
	}
	return p, nil
}

// Stop ends both, and leaves their folder.
func (p *Pipeline) Stop() {
	p.client.CloseIdleConnections()
	p.Process.Stop()
	p.trainer.Stop()
}

// Await waits for a condition, while both run.
func (p *Pipeline) Await(ctx context.Context, what string, done func() bool) error {
	return child.Await(ctx, what, done, p.trainer, p.Process)
}

// Status returns the job's, which is empty until it has one.
func (p *Pipeline) Status() job.Status {
	status, _ := job.ReadStatus(filepath.Join(p.dir, Job))
	return status
}
