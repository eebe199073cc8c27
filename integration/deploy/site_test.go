//go:build linux && deploy

package deploy

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

// gateway is the address of the test itself, on the bridge that joins its hosts.
const gateway = "10.77.0.1"

// site is a test's folder and network, inside its namespaces.
type site struct {
	*testing.T
	binary, dir string
	hosts       int
	// step, if set, is called on every round of a wait.
	step func()
}

func newSite(t *testing.T, binary string) *site {
	// The test's own folder has too long a name for a socket.
	dir, err := os.MkdirTemp("", "site-")
	testkit.NoError(t, err)
	testkit.NoError(t, os.Chmod(dir, 0o755))
	s := &site{T: t, binary: binary, dir: dir}
	t.Cleanup(s.report)
	// Nothing here may meet the sockets and files of the machine's own daemons.
	testkit.NoError(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"))
	testkit.NoError(t, syscall.Sethostname([]byte("head")))
	s.bind(s.write("hosts", "127.0.0.1 localhost\n"+gateway+" head\n"), "/etc/hosts")
	s.bind(s.write("resolv.conf", "nameserver 127.0.0.1\n"), "/etc/resolv.conf")
	s.feed("link set lo up\nlink add name lan type bridge\naddress add "+gateway+"/24 dev lan\nlink set lan up\n", "ip", "-batch", "-")
	return s
}

func (s *site) bind(from, to string) {
	s.Helper()
	testkit.NoError(s.T, syscall.Mount(from, to, "", syscall.MS_BIND, ""))
}

// addHost makes a network namespace on the bridge, and returns its address and what runs a command there.
func (s *site) addHost() (ip string, enter []string) {
	s.Helper()
	s.hosts++
	name := fmt.Sprint("host", s.hosts)
	ip = fmt.Sprint("10.77.0.", s.hosts+1)
	commands := fmt.Sprintf("netns add %s\nlink add name %[1]s type veth peer name eth0 netns %[1]s\nlink set %[1]s master lan up\n", name)
	s.feed(commands, "ip", "-batch", "-")
	s.feed("address add "+ip+"/24 dev eth0\nlink set eth0 up\nlink set lo up\n", "ip", "-n", name, "-batch", "-")
	return ip, []string{"nsenter", "--net=/run/netns/" + name}
}

func (s *site) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

func (s *site) write(name, text string) string {
	s.Helper()
	testkit.NoError(s.T, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	testkit.NoError(s.T, os.WriteFile(s.path(name), []byte(text), 0o644))
	return s.path(name)
}

func (s *site) try(input string, args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin = s.dir, strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (s *site) feed(input string, args ...string) string {
	s.Helper()
	output, err := s.try(input, args...)
	if err != nil {
		s.Fatalf("%q: %v\n%s", args, err, output)
	}
	return output
}

func (s *site) run(args ...string) string { s.Helper(); return s.feed("", args...) }

// process ends with the test's namespaces, if not before.
type process struct {
	*exec.Cmd
	ended chan struct{}
}

func (s *site) start(name string, env []string, args ...string) process {
	s.Helper()
	log, err := os.Create(s.path(name + ".log"))
	testkit.NoError(s.T, err)
	defer log.Close()
	p := process{exec.Command(args[0], args[1:]...), make(chan struct{})}
	p.Dir, p.Env, p.Stdout, p.Stderr = s.dir, env, log, log
	testkit.NoError(s.T, p.Start())
	go func() {
		// ProcessState has the outcome.
		_ = p.Wait()
		close(p.ended)
	}()
	return p
}

// exitCode is as a shell gives it.
func (p process) exitCode() (code int, ended bool) {
	select {
	case <-p.ended:
	default:
		return 0, false
	}
	return testkit.ExitCode(p.ProcessState), true
}

func (s *site) await(what string, ready func() bool) {
	s.Helper()
	for started := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if s.step != nil {
			s.step()
		}
		if ready() {
			return
		}
		if time.Since(started) > patience {
			s.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// report shows the end of every log after a failure.
func (s *site) report() {
	if !s.Failed() {
		return
	}
	_ = filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Name() == "roots" {
			return fs.SkipDir
		}
		if slices.Contains([]string{".log", ".out"}, filepath.Ext(path)) || filepath.Base(path) == "status.json" {
			lines := slices.Collect(strings.Lines(testkit.ReadText(path)))
			s.Logf("%s:\n%.4000s", path, strings.Join(lines[max(len(lines)-15, 0):], ""))
		}
		return nil
	})
}
