package bench

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/cmd/internal/child"
	"github.com/muster/muster/cmd/internal/pipeline"
)

//go:embed serve_peer.py
var servePeerSource string

// exitNoPeer is the exit code of a peer whose packages are not installed.
const exitNoPeer = 3

// servingSite is the folder and the processes of the workload serve.
type servingSite struct {
	dir      string
	data     *servingData
	children []*child.Process
	// The model learns from rows, and then from dropRows each second. Each load lasts a phase.
	rows, dropRows int
	phase          time.Duration
}

func newServingSite(o options) (*servingSite, error) {
	dir, err := os.MkdirTemp("", "muster-bench-")
	return &servingSite{
		dir: dir, data: newServingData(o.Seed),
		rows: o.Rows, dropRows: int(math.Ceil(dropShare * float64(o.Rows))), phase: time.Duration(o.Seconds * float64(time.Second)),
	}, err
}

func (s *servingSite) path(names ...string) string {
	return filepath.Join(s.dir, filepath.Join(names...))
}

func (s *servingSite) close() {
	for _, c := range s.children {
		c.Stop()
	}
	os.RemoveAll(s.dir)
}

// keep has a process that was just started end with the site.
func (s *servingSite) keep(p *child.Process, err error) (*child.Process, error) {
	if err == nil {
		s.children = append(s.children, p)
	}
	return p, err
}

func (s *servingSite) nextLog() string { return fmt.Sprint(len(s.children), ".log") }

func (s *servingSite) muster(args ...string) (*child.Process, error) {
	return s.keep(child.Muster(s.dir, s.nextLog(), args...))
}

func exited(p *child.Process, with int) bool {
	code, ended := p.Ended()
	return ended && code == with
}

// train leaves a finished DeepFM with the layers of ctr in the folder job.
func (s *servingSite) train(ctx context.Context) error {
	if err := os.WriteFile(s.path("clicks.csv"), s.data.csv(s.rows), 0o666); err != nil {
		return err
	}
	run, err := s.muster("run", "--train=clicks.csv", "--label=clicked", "--categorical="+columnNames(idColumn, fields), "--out=job",
		"--model=deepfm", fmt.Sprint("--set=model.dim=", tableWidth), "--set=model.hidden=256,128", "--epochs=1", "--dashboard=off")
	if err != nil {
		return err
	}
	return child.Await(ctx, "the model", func() bool { return exited(run, 0) }, run)
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

func isReady(addr string) bool {
	response, err := (&http.Client{Timeout: time.Second}).Get("http://" + addr + "/v2/health/ready")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (s *servingSite) startMuster(ctx context.Context, dir string) (*pipeline.Server, error) {
	server, err := pipeline.Serve(ctx, s.dir, s.nextLog(), dir, "--name="+servedName)
	if err != nil {
		return nil, err
	}
	s.children = append(s.children, server.Process)
	return server, child.Await(ctx, "muster serve", func() bool { return server.Serving(ctx).Ready }, server.Process)
}

func targetOf(server *pipeline.Server) *target {
	addr := strings.TrimPrefix(server.URL, "http://")
	return &target{endpoints: []endpoint{{rest: addr, grpc: addr, pid: server.Process.PID()}}}
}

// startPeer starts a ModelServer for each core, as one would serve gRPC on one core only. It returns nil if Python lacks the packages.
func (s *servingSite) startPeer(ctx context.Context) (*target, error) {
	python := cmp.Or(os.Getenv("MUSTER_PYTHON"), "python3")
	t := &target{}
	for range runtime.GOMAXPROCS(0) {
		rest, noREST := freeAddress()
		grpc, noGRPC := freeAddress()
		if err := cmp.Or(noREST, noGRPC); err != nil {
			return nil, err
		}
		args := []string{"-P", "-c", servePeerSource, s.path("job", "model"), rest, grpc, strconv.Itoa(tableRows / fields)}
		server, err := s.keep(child.Start(s.dir, s.nextLog(), python, args...))
		if err == nil {
			err = child.Await(ctx, "the peer", func() bool { return isReady(rest) && accepts(grpc) }, server)
		}
		if errors.Is(err, exec.ErrNotFound) || server != nil && exited(server, exitNoPeer) {
			fmt.Fprintln(os.Stderr, "The peer is left out. For it, name in MUSTER_PYTHON a Python that has kserve, torch and safetensors.")
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		t.endpoints = append(t.endpoints, endpoint{rest: rest, grpc: grpc, pid: server.PID()})
	}
	return t, nil
}

func accepts(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
