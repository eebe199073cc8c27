//go:build linux

package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// askedRows have users and sites that every version changes, so a reply that mixed two versions would be like neither's.
const askedRows = 50

// asker asks a server for the same rows over and over, and keeps each version's answer.
type asker struct {
	*rig
	body string

	mu      sync.Mutex
	answers map[int64][]float64
}

func (r *rig) newAsker() *asker {
	table, lines := eventsHeader, ""
	for n := range int64(askedRows) {
		table += eventRow(n)
		lines += fmt.Sprintf(`{"user":"u%d","site":"s%d","price":%d.5}`, n%50, n%7, n%11)
	}
	r.write("asked.csv", table)
	return &asker{rig: r, body: lines, answers: map[int64][]float64{}}
}

func (s served) fetch(ctx context.Context, method, path, body string, into any) error {
	request := testkit.Must(http.NewRequestWithContext(ctx, method, "http://"+s.addr+path, strings.NewReader(body)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	return json.Unmarshal(text, into)
}

type servedStatus struct {
	Version, Examples int64
	Refused           int64 `json:"versions_refused"`
	Problem           string
}

func (s served) await(what string, holds func(servedStatus) bool) (status servedStatus) {
	s.t.Helper()
	await(s.t, "the server to show "+what, func() bool {
		status = servedStatus{}
		testkit.NoError(s.t, s.fetch(s.t.Context(), http.MethodGet, "/status", "", &status))
		return holds(status)
	})
	return status
}

func (s served) awaitVersion(least int64) int64 {
	s.t.Helper()
	return s.await(fmt.Sprint("version ", least), func(status servedStatus) bool { return status.Version >= least }).Version
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-5 }

// ask fails unless the answer is the same as every other that named its version.
func (a *asker) ask(server served) (version int64, _ error) {
	var reply struct {
		Version     int64
		Predictions []struct{ Probability float64 }
	}
	if err := server.fetch(context.WithoutCancel(a.t.Context()), http.MethodPost, "/predict", a.body, &reply); err != nil {
		return 0, err
	}
	var scores []float64
	for _, p := range reply.Predictions {
		scores = append(scores, p.Probability)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if before, seen := a.answers[reply.Version]; seen && !slices.EqualFunc(before, scores, near) {
		return 0, fmt.Errorf("version %d has answered both %v and %v", reply.Version, before, scores)
	}
	a.answers[reply.Version] = scores
	return reply.Version, nil
}

func (a *asker) wantVersion(server served, want int64) {
	a.t.Helper()
	if got, err := a.ask(server); got != want {
		a.t.Fatalf("version %d has answered (%v), want %d", got, err, want)
	}
}

// load keeps two requests in flight until the function that it returns is called.
func (a *asker) load(server served) (stop func()) {
	ctx, cancel := context.WithCancel(a.t.Context())
	var clients sync.WaitGroup
	for range 2 {
		clients.Go(func() {
			for last := int64(0); ctx.Err() == nil; {
				version, err := a.ask(server)
				if err != nil || version < last {
					a.t.Errorf("after version %d came %d: %v", last, version, err)
					return
				}
				last = version
			}
		})
	}
	stop = func() {
		cancel()
		clients.Wait()
	}
	a.t.Cleanup(stop)
	return stop
}

func (a *asker) wantAsPredict(version int64) {
	a.t.Helper()
	var want []float64
	printed := a.start(
		"muster",
		"predict",
		a.out,
		"asked.csv",
		fmt.Sprint("--version=", version),
		"--set=data.check=false",
	).wantExit(
		0,
	).stdout()
	for _, cell := range strings.Fields(printed)[1:] {
		want = append(want, testkit.Must(strconv.ParseFloat(cell, 64)))
	}
	if got := a.answers[version]; len(got) != askedRows || !slices.EqualFunc(got, want, near) {
		a.t.Errorf("version %d has answered %v, and muster predict %v", version, got, want)
	}
}

// serveThroughARollback starts a server before its job, and loads it while versions come and a parameter server is killed.
func (r *rig) serveThroughARollback(flags ...string) (*asker, served) {
	a, server := r.newAsker(), r.serve(r.out)
	stream := r.produceEvents(r.path("events"))
	run := stream.follow(append(flags, "--ignore=event", "--workers=1", "--ps=1", "--checkpoint-every=500ms")...)
	first := server.awaitVersion(1)
	stop := a.load(server)
	server.awaitVersion(first + 2)
	before := r.awaitStatus("a checkpoint", func(s job.Status) bool { return s.Checkpoint != "" && len(pidsOf(s, roleServer)) == 1 })
	r.kill(pidsOf(before, roleServer)...)
	r.awaitStatus("a restore", func(s job.Status) bool { return s.Restarts > 0 && s.State == "running" })
	server.awaitVersion(slices.Max(testkit.Must(versions.List(r.t.Context(), storage.Open(r.out)))) + 2)
	stream.finish(run)

	last := server.awaitVersion(r.status().Following.Published.Version)
	stop()
	a.wantVersion(server, last)
	status := server.await("its status", func(servedStatus) bool { return true })
	if status.Examples != stream.events || status.Refused != 0 || status.Problem != "" {
		r.t.Errorf("after %d events the server has %+v", stream.events, status)
	}
	a.wantAsPredict(last)
	return a, server
}

func TestServeFollowsAJobWithNoFailedOrMixedRequest(t *testing.T) {
	r := parallelRig(t)
	a, server := r.serveThroughARollback()
	seen := slices.Sorted(maps.Keys(a.answers))
	if len(seen) < 3 {
		t.Fatalf("only the versions %v have answered", seen)
	}
	for _, version := range seen[:min(len(seen), 8)] {
		a.wantAsPredict(version)
	}
	last := seen[len(seen)-1]
	a.wantVersion(r.serve(r.out, fmt.Sprint("--version=", seen[1])), seen[1])

	// A manifest that is cut short is passed over, by a server that runs and by one that starts.
	manifest := testkit.ReadText(r.path("job", versions.Path(last)))
	r.write("job/"+versions.Path(last+1), manifest[:len(manifest)/2])
	stop := a.load(server)
	reported := func(s servedStatus) bool { return s.Refused > 0 && strings.Contains(s.Problem, fmt.Sprint(last+1)) }
	server.await("the damage", reported)
	restarted := r.serve(r.out)
	restarted.await("the damage", reported)
	a.wantVersion(restarted, last)

	// Both go on to what the resumed job publishes.
	r.write("events/later.csv", eventsHeader+eventRow(0)+eventRow(1))
	(&eventStream{rig: r, folder: r.path("events")}).follow("--ignore=event", "--workers=1", "--ps=1")
	for _, s := range []served{server, restarted} {
		s.await("a later version", func(s servedStatus) bool { return s.Version > last+1 && s.Problem == "" })
		testkit.Must(a.ask(s))
	}
	stop()
	server.terminate()
	server.wantExit(0)
}

func TestServeFollowsAModuleOnS3(t *testing.T) {
	root := s3test.Folder(t)
	r := pythonRig(t)
	r.out, r.env = root+"/job", append(r.env, "XDG_CACHE_HOME="+r.path("cache"))
	r.serveThroughARollback("--model=net.py:Net", "--slots=1")
}
