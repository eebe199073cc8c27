//go:build linux && deploy

package deploy

import (
	"fmt"
	"os/user"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestSupervisord(t *testing.T) {
	isolated(t, []string{"supervisord"}, func(s *site) {
		good, bad := s.newTraining("good"), s.newTraining("bad")
		s.write("secret", "a secret of more than sixteen bytes")
		good.deploy("supervisord", "--write=conf.d", "--user=nobody", "--listen="+gateway+":7000", "--secret-file=secret")
		bad.deploy("supervisord", "--write=conf.d", "--listen=127.0.0.1:7001", "--join-timeout=20s", fatalFlag)
		config := s.write("supervisord.conf", `[supervisord]
nodaemon=true
user=root
logfile=%(here)s/events.log
pidfile=%(here)s/supervisord.pid
childlogdir=%(here)s
[include]
files=conf.d/*.conf
`)
		s.start("supervisord", nil, "supervisord", "--configuration", config)

		running := good.awaitTraining(0)
		home := testkit.Must(user.Lookup("nobody")).HomeDir
		for _, n := range running.Nodes {
			variables := "\x00" + testkit.ReadText(fmt.Sprintf("/proc/%d/environ", n.PID))
			testkit.WantText(s.T, "a node's variables", variables, "\x00HOME="+home+"\x00", "\x00USER=nobody\x00")
		}
		good.signal(running, "ps", syscall.SIGKILL)
		good.preempt(1, func(s job.Status) { good.signal(s, "coordinator", syscall.SIGTERM) })
		good.wantExactCount(2)
		s.awaitNoNodes()
		bad.wantFatalError()
		s.await("supervisord to see the end", func() bool {
			return strings.Contains(testkit.ReadText(s.path("events.log")), "exited: coordinator (exit status 0; expected)")
		})
		events := testkit.ReadText(s.path("events.log"))
		testkit.WantText(s.T, "supervisord's log", events,
			"coordinator (exit status 138; not expected)", "coordinator (exit status 143; not expected)",
			"coordinator (exit status 1; expected)")
		if starts := strings.Count(events, "spawned: 'coordinator'"); starts != 4 {
			t.Fatalf("coordinators were started %d times, want three for one job and one for the other", starts)
		}
	})
}
