//go:build linux

package integration

import (
	"context"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const (
	eventsHeader = "clicked,event,user,site,price\n"
	// eventFileEvery is the pace at which a stream's files arrive.
	eventFileEvery = 50 * time.Millisecond
	// eventsAhead is how far the producer gets ahead of the job, so that a slow machine does not fall behind for good.
	eventsAhead = 600
)

// eventStream writes files of events to a folder, as a producer does. Each event has an id of its own, and labels alternate.
// So in a linear model of the ids alone, with plain SGD, an id's weight shows how often its event was applied.
type eventStream struct {
	*rig
	folder string
	// halt ends the producer, and returns its error. The counts may then be read.
	halt        func() error
	events, bad int64
	files       int
}

func (r *rig) produceEvents(folder string) *eventStream {
	s := &eventStream{rig: r, folder: folder}
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() { done <- s.produce(ctx) }()
	s.halt = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	r.t.Cleanup(func() { _ = s.halt() })
	return s
}

// produce writes one more file after ctx has ended, so a job that has all the events is at work.
func (s *eventStream) produce(ctx context.Context) error {
	random := rand.New(rand.NewPCG(1, 2))
	for last := false; !last; s.files++ {
		s.awaitRoom(ctx)
		last = ctx.Err() != nil
		var text strings.Builder
		text.WriteString(eventsHeader)
		for range 2 * (1 + random.IntN(60)) {
			text.WriteString(eventRow(s.events))
			s.events++
		}
		if s.files%5 == 4 {
			text.WriteString("not,enough\n")
			s.bad++
		}
		name := fmt.Sprintf("part-%06d.csv", s.files)
		if err := storage.Write(context.WithoutCancel(ctx), storage.Open(s.folder), name, []byte(text.String())); err != nil {
			return err
		}
		time.Sleep(eventFileEvery)
	}
	return nil
}

func (s *eventStream) awaitRoom(ctx context.Context) {
	for ctx.Err() == nil {
		if status, _ := job.ReadStatus(s.out); s.events < status.Progress.ExamplesApplied+eventsAhead {
			return
		}
		time.Sleep(4 * eventFileEvery)
	}
}

func eventRow(n int64) string { return fmt.Sprintf("%d,e%d,u%d,s%d,%d.5\n", n%2, n, n%50, n%7, n%11) }

// countingModel makes the model of an eventStream's ids.
var countingModel = []string{
	"--model=linear", "--ignore=user,site,price", "--categorical=event", "--set=train.optimizer=sgd", "--set=train.l2=0",
}

func (s *eventStream) follow(more ...string) *process {
	s.t.Helper()
	flags := []string{
		"run", "--follow", "--train", s.folder, "--label=clicked", "--out", s.out,
		"--set=follow.sample_rows=100", "--set=publish.every=200ms", "--set=train.batch_size=32",
	}
	return s.start("muster", append(flags, more...)...)
}

// finish ends the stream, waits for a version that has all of it, and stops the job.
func (s *eventStream) finish(run *process) {
	s.t.Helper()
	testkit.NoError(s.t, s.halt())
	s.awaitStatus(fmt.Sprintf("a version with %d events", s.events), func(status job.Status) bool {
		f := status.Following
		return !run.running() || status.State == "running" && status.Progress.ExamplesApplied >= s.events &&
			f != nil && f.LagFiles == 0 && f.Published != nil && f.Published.Examples >= s.events
	})
	s.start("muster", "stop", s.out).wantExit(0)
	run.wantExit(128 + int(syscall.SIGTERM))
	status := s.wantState("stopped")
	progress, f := status.Progress, status.Following
	if progress.ExamplesApplied != s.events || progress.BadRows != s.bad || f.Published.Examples != s.events || f.Files != int64(s.files) {
		s.t.Fatalf("the status has %+v, %+v and %+v, want %d events and %d bad rows in %d files",
			progress, f, f.Published, s.events, s.bad, s.files)
	}
}

// wantEachEventOnce checks the latest version of the countingModel.
func (s *eventStream) wantEachEventOnce() {
	s.t.Helper()
	var text strings.Builder
	text.WriteString(eventsHeader)
	// The last id is one that the model has never seen.
	for n := range s.events + 1 {
		text.WriteString(eventRow(n))
	}
	s.start("muster", "predict", s.out, s.write("all.csv", text.String()), "--output=scores.csv").wantExit(0)
	file, err := os.Open(s.path("scores.csv"))
	testkit.NoError(s.t, err)
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	testkit.NoError(s.t, err)
	column := slices.Index(rows[0], "probability")
	scores := make([]float64, len(rows)-1)
	for i, row := range rows[1:] {
		scores[i], err = strconv.ParseFloat(row[column], 64)
		testkit.NoError(s.t, err)
	}
	steps := make([]float64, s.events)
	for n := range steps {
		steps[n] = (scores[n] - scores[s.events]) * float64(2*(n%2)-1)
	}
	usual := slices.Sorted(slices.Values(steps))[len(steps)/2]
	for n, step := range steps {
		if times := step / usual; !(usual > 0 && math.Abs(times-1) < 0.25) {
			s.t.Fatalf("event %d of %d was applied %.2f times, by a usual step of %g", n, s.events, times, usual)
		}
	}
}

// killEachRole kills a worker, a server and the coordinator, each once the job has gone on from the one before.
func (s *eventStream) killEachRole(afterCheckpoint bool) {
	s.t.Helper()
	if afterCheckpoint {
		s.awaitStatus("a checkpoint with events", func(status job.Status) bool {
			return status.Checkpoint != "" && status.Progress.ExamplesApplied > 0
		})
	}
	for _, fault := range []struct {
		role     string
		restarts int
	}{{roleWorker, 0}, {roleServer, 0}, {roleCoordinator, 1}} {
		s.kill(pidsOf(s.awaitTraining(fault.restarts), fault.role)[0])
	}
	s.awaitTraining(2)
}

func TestAFollowedFolderCountsExactlyWhateverIsKilled(t *testing.T) {
	s := parallelRig(t)
	stream := s.produceEvents(s.path("events"))
	flags := append([]string{"--workers=2", "--ps=2", "--checkpoint-every=500ms"}, countingModel...)
	run := stream.follow(flags...)
	stream.killEachRole(true)

	// A stop publishes all that was trained on, and the same command resumes.
	run.interrupt()
	run.wantExit(128 + int(syscall.SIGINT))
	if status := s.wantState("stopped"); status.Following.Published.Examples != status.Progress.ExamplesApplied {
		t.Errorf("the last version is %+v, and the job had %+v", status.Following.Published, status.Progress)
	}
	run = stream.follow(flags...)
	stream.finish(run)
	stream.wantEachEventOnce()
	testkit.WantText(t, "the output", run.stdout(), "resumed from", "following: ")
}

func TestAFollowedPrefixOfS3CountsExactlyWhateverIsKilled(t *testing.T) {
	r := newS3Rig(t)
	stream := r.produceEvents(r.root + "/events")
	run := stream.follow(append([]string{"--workers=1", "--ps=1", "--mode=sync", noTimer}, countingModel...)...)
	// With no checkpoint, the loss of the server runs the whole stream again.
	stream.killEachRole(false)
	stream.finish(run)
	stream.wantEachEventOnce()
	r.wantNoCredentials()
}

func TestAModuleFollowsAFolderWhateverIsKilled(t *testing.T) {
	r := pythonRig(t)
	stream := r.produceEvents(r.path("events"))
	run := stream.follow("--model=net.py:Net", "--workers=1", "--slots=1", "--ps=1", "--checkpoint-every=500ms")
	stream.killEachRole(true)
	stream.finish(run)
}

// followingWorkload follows files that arrive for as long as faults strike.
func followingWorkload(mode string, module bool) workload {
	var stream *eventStream
	return workload{
		endless: true, python: module,
		start: func(r *rig, _ int, cluster []string) *process {
			// A job whose supervisor was killed is started again, on the stream that it had.
			if stream == nil || stream.rig != r {
				stream = r.produceEvents(r.path("events"))
			}
			model := countingModel
			if module {
				r.usePython()
				model = []string{"--model=net.py:Net", "--slots=1"}
			}
			return stream.follow(slices.Concat(model, []string{"--mode", mode}, cluster)...)
		},
		check: func(_ *rig, _ int, run *process) string {
			stream.finish(run)
			if !module {
				stream.wantEachEventOnce()
			}
			return ""
		},
	}
}
