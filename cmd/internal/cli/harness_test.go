package cli

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/bench"
	"github.com/muster/muster/cmd/internal/demo"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const (
	// commandVariable makes the test binary one of the four commands. A local cluster's children inherit it.
	commandVariable = "CLI_TEST_COMMAND"
	patience        = 3 * time.Minute
)

// Muster returns the whole command, as cmd/muster puts it together.
func Muster() *cobra.Command {
	return MusterWith(bench.Command(), Demo{Cluster: demo.Cluster(), Program: demo.Program, Follow: demo.Follow})
}

var programs = map[string]func() *cobra.Command{"muster": Muster, "coordinator": Coordinator, "worker": Worker, "ps": Server}

func TestMain(m *testing.M) {
	if command := programs[os.Getenv(commandVariable)]; command != nil {
		os.Exit(Execute(command(), os.Args[1:]))
	}
	os.Exit(testkit.RunWithOwnConfig(m))
}

// desk is a working directory with rows.csv in it.
type desk struct {
	*testing.T
	dir string
	env []string
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	d := &desk{T: t, dir: t.TempDir()}
	d.save("rows.csv", rows(2000, 1))
	return d
}

func rows(n int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	text.WriteString("shop,price,note,y\n")
	for range n {
		shop, price := random.IntN(4), random.NormFloat64()
		fmt.Fprintf(&text, "s%d,%.3f,n%d,%t\n", shop, price, random.IntN(3), float64(shop)-1.5+price+0.3*random.NormFloat64() > 0)
	}
	return text.String()
}

func (d *desk) check(err error) {
	d.Helper()
	testkit.NoError(d, err)
}

func (d *desk) path(name string) string { return filepath.Join(d.dir, name) }

// save writes as an editor does, with a rename.
func (d *desk) save(name, text string) {
	d.Helper()
	d.check(os.MkdirAll(filepath.Dir(d.path(name)), 0o777))
	d.check(os.WriteFile(d.path(".draft"), []byte(text), 0o666))
	d.check(os.Rename(d.path(".draft"), d.path(name)))
}

type process struct {
	*desk
	cmd   *exec.Cmd
	files string
}

func (p *process) stdout() string { return testkit.ReadText(filepath.Join(p.files, "out")) }
func (p *process) stderr() string { return testkit.ReadText(filepath.Join(p.files, "err")) }

// start splits line at spaces. The process ends with the test at the latest.
func (d *desk) start(line string) *process {
	d.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	words := strings.Fields(line)
	self, err := os.Executable()
	d.check(err)
	p := &process{desk: d, cmd: exec.CommandContext(ctx, self, words[1:]...), files: d.TempDir()}
	p.cmd.Args[0], p.cmd.Dir = words[0], d.dir
	p.cmd.Env = append(append(os.Environ(), d.env...), commandVariable+"="+words[0], "TMPDIR="+d.dir)
	p.cmd.Env = append(p.cmd.Env, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	// A busy machine must not lose nodes.
	p.cmd.Env = append(p.cmd.Env, "MUSTER_LOST_AFTER=20s", "MUSTER_JOIN_TIMEOUT="+patience.String())
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(p.files, name))
		d.check(err)
		d.Cleanup(func() { file.Close() })
		return file
	}
	p.cmd.Stdout, p.cmd.Stderr = create("out"), create("err")
	d.check(p.cmd.Start())
	d.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait()
	})
	return p
}

func (p *process) wait(code int) *process {
	p.Helper()
	_ = p.cmd.Wait()
	if p.cmd.ProcessState.ExitCode() != code {
		p.Fatalf("%q ended with %s, want %d:\n%s%s", p.cmd.Args, p.cmd.ProcessState, code, p.stdout(), p.stderr())
	}
	return p
}

func (d *desk) run(code int, line string) *process {
	d.Helper()
	return d.start(line).wait(code)
}

func (p *process) says(texts ...string) *process {
	p.Helper()
	for _, text := range texts {
		if !strings.Contains(p.stdout(), text) {
			p.Errorf("%q did not print %q:\n%s", p.cmd.Args, text, p.stdout())
		}
	}
	return p
}

// await returns the first status of the job in a folder that meets a condition.
func (d *desk) await(folder, what string, met func(job.Status) bool) job.Status {
	d.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		s, err := job.ReadStatus(d.path(folder))
		if err == nil && met(s) {
			return s
		}
		if time.Now().After(deadline) {
			d.Fatalf("waited in vain for %s: %+v, %v", what, s, err)
		}
	}
}

func (d *desk) status(folder string) job.Status {
	d.Helper()
	s, err := job.ReadStatus(d.path(folder))
	d.check(err)
	return s
}

// lastingAddress is free, and below the ports that the kernel hands out, so it stays free while its owner restarts.
func (d *desk) lastingAddress() string {
	// A child that started now would keep the port bound.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	d.check(err)
	defer syscall.Close(socket)
	for range 100 {
		port := 10000 + rand.IntN(10000)
		if err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}); err == nil {
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
	d.Fatalf("no port is free: %v", err)
	return ""
}

func training(s job.Status) bool { return s.State == "running" && s.Progress.ExamplesApplied > 0 }

func (d *desk) kill(s job.Status, role string) {
	d.Helper()
	for _, n := range s.Nodes {
		if n.Role == role {
			d.check(syscall.Kill(n.PID, syscall.SIGKILL))
			return
		}
	}
	d.Fatalf("the status lists no %s", role)
}
