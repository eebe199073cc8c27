package demo

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/pipeline"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/observe/dashboard"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

const (
	// Each act of the story takes so many files, one a second.
	filesPerAct = 4
	rowsPerFile = 5000
)

// A checkpoint comes often, so that there is one to go back to.
var followFlags = []string{"--label", "clicked", "--ps", "2", "--checkpoint-every", "2s"}

// stream is the demo of a job that follows a folder, with a server beside it.
type stream struct {
	*pipeline.Pipeline
	out *console.Console
	// files and written count what the folder has been given.
	files, written int64
	// tastes counts their shifts.
	tastes uint64
}

// Follow writes a stream of clicks to a folder while a job learns from it and a server scores it. On the way the tastes shift,
// and a parameter server is killed.
func Follow(ctx context.Context, folder string, out *console.Console) error {
	// A folder that cannot be read is named when the demo first writes to it.
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		return setting.Invalid("--out: %s is not empty, and the demo of a stream needs a folder of its own", folder)
	}
	p, err := pipeline.Start(ctx, folder, followFlags...)
	if err != nil {
		return err
	}
	defer p.Stop()
	out.Line("two commands run in %s:", folder)
	out.Line("  muster %s", strings.Join(pipeline.RunArgs(followFlags...), " "))
	out.Line("  muster serve %s    (at %s)", pipeline.Job, p.URL)
	out.Line("each second %s new events are scored over HTTP, and then written to a file that the job finds", console.Count(rowsPerFile))
	s := &stream{Pipeline: p, out: out}
	if err := s.play(ctx); err != nil {
		return err
	}
	if err := s.reckon(ctx); err != nil {
		return err
	}
	out.Line("to see how it went: %s", dashboard.Command(filepath.Join(folder, pipeline.Job)))
	out.Line("next: muster serve %s, and then", dashboard.Argument(filepath.Join(folder, pipeline.Job)))
	out.Line(`      curl localhost:8000/predict -d '{"user": "u1", "ad": "a2", "site": "s3", "device": "tv", "hour": 20, "bid": 1.5}'`)
	return nil
}

func (s *stream) play(ctx context.Context) error {
	if err := s.write(s.draw()); err != nil {
		return err
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	s.out.Line("")
	s.out.Line("%9s  %7s  %10s  %13s", "events", "version", "served AUC", "best possible")
	if err := s.act(ctx); err != nil {
		return err
	}
	s.out.Line("tastes shift: other ads are now the ones that get clicked")
	s.tastes++
	if err := s.act(ctx); err != nil {
		return err
	}
	if err := s.killServer(ctx); err != nil {
		return err
	}
	if err := s.act(ctx); err != nil {
		return err
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	s.out.Line("the served model has caught up; the job %s", s.Status().Resumed)
	return s.act(ctx)
}

// act scores and writes a file each second, whether or not the job keeps up.
func (s *stream) act(ctx context.Context) error {
	for range filesPerAct {
		second := time.After(time.Second)
		events := s.draw()
		served, version, err := s.score(ctx, events)
		if err != nil {
			return err
		}
		if err := s.write(events); err != nil {
			return err
		}
		s.out.Line("%9s  %7d  %10.3f  %13.3f", console.Count(s.written), version, served, aucOf(events))
		select {
		case <-second:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// draw returns the events of the next file.
func (s *stream) draw() iter.Seq[impression] {
	return impressions(s.tastes, uint64(s.files)+1, rowsPerFile)
}

func (s *stream) write(events iter.Seq[impression]) error {
	s.files++
	s.written += rowsPerFile
	return s.Add(asCSV(events))
}

// score returns the AUC of the served model on events that it has not seen.
func (s *stream) score(ctx context.Context, events iter.Seq[impression]) (auc float64, version int64, err error) {
	scored := slices.Collect(events)
	var rows []pipeline.Row
	for _, m := range scored {
		rows = append(rows, m.row())
	}
	probabilities, version, err := s.Score(ctx, rows)
	if err != nil {
		return 0, 0, err
	}
	for i := range scored {
		scored[i].chance = probabilities[i]
	}
	return aucOf(slices.Values(scored)), version, nil
}

func (s *stream) catchUp(ctx context.Context) error {
	return s.Await(ctx, "a version with every event", func() bool { return s.Served(ctx) >= s.written })
}

func (s *stream) killServer(ctx context.Context) error {
	var status job.Status
	isServer := func(n job.Node) bool { return n.Role == pb.RoleServer && n.PID > 0 }
	if err := s.Await(ctx, "a checkpoint", func() bool {
		status = s.Status()
		return status.State == "running" && status.Checkpoint != "" && slices.ContainsFunc(status.Nodes, isServer)
	}); err != nil {
		return err
	}
	pid := status.Nodes[slices.IndexFunc(status.Nodes, isServer)].PID
	s.out.Line("killing a parameter server (pid %d) with SIGKILL: the job goes back to its checkpoint, and serving goes on", pid)
	return syscall.Kill(pid, syscall.SIGKILL)
}

// reckon compares the counts of the folder, the servers and the served version.
func (s *stream) reckon(ctx context.Context) error {
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	var status job.Status
	if err := s.Await(ctx, "the job's count", func() bool {
		status = s.Status()
		return status.Following != nil && status.Following.LagFiles == 0 && status.Progress.ExamplesApplied >= s.written
	}); err != nil {
		return err
	}
	applied, served := status.Progress.ExamplesApplied, s.Served(ctx)
	s.out.Line("")
	s.out.Line("events written: %d    applied: %d    in the served version: %d", s.written, applied, served)
	if applied != s.written || served != s.written {
		return fmt.Errorf("%d events were written, %d applied and %d served", s.written, applied, served)
	}
	return nil
}
