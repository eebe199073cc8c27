//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

// otherUser has no account, so it has no home but the one that a test gives it.
const otherUser = 54321

// secondUserRig is for a test that starts processes as otherUser, whose home is the folder "other-home".
func secondUserRig(t *testing.T) *rig {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can start a process as a second user")
	}
	r := parallelRig(t)
	testkit.NoError(t, os.Chmod(r.dir, 0o777|os.ModeSticky))
	testkit.NoError(t, os.Mkdir(r.path("other-home"), 0o700))
	testkit.NoError(t, os.Chown(r.path("other-home"), otherUser, otherUser))
	return r
}

// startAsOther starts the test program as otherUser, with no variable but TMPDIR and, unless it is empty, HOME.
func (r *rig) startAsOther(home string, args ...string) *process {
	r.t.Helper()
	cmd := r.command("program", args...)
	cmd.Env = []string{"TMPDIR=" + r.dir}
	if home != "" {
		cmd.Env = append(cmd.Env, "HOME="+home)
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: otherUser, Gid: otherUser}
	return r.launch("other", cmd)
}

// ownSecret is that of the user who runs the tests, once a role has made it.
func ownSecret() string { return testkit.ReadText(filepath.Join(configFolder(), "muster", "secret")) }

func TestASecondUserCannotReachRolesThatWereStartedByHand(t *testing.T) {
	r := secondUserRig(t)
	c := r.cluster(1, 1)
	c.pass(steps(0, 10))
	home := r.path("other-home")
	for _, role := range []string{roleWorker, roleServer} {
		stranger := r.startAsOther(home, "--role", role, "--join", r.addr)
		stranger.awaitLog("its secret or certificate is not this job's")
		testkit.WantText(t, "the refusal", stranger.stderr(), home+"/.config/muster/secret", "run both as one user", "--secret-file")
		r.startAsOther(home, "--role", role, "--join", r.addr, "--insecure").awaitLog("it has a secret or a certificate")
	}
	// Naming the owner's home gains a stranger nothing.
	r.startAsOther(filepath.Dir(configFolder()), "--role=worker", "--join", r.addr).awaitLog("is not this job's")
	s := r.awaitNodes(1, 1)
	r.wantShutOut(s, "")
	r.wantShutOut(s, testkit.ReadText(home+"/.config/muster/secret"))
	if joined := strings.Count(c.coordinator.stderr(), "a node joined"); joined != 2 {
		t.Fatalf("%d nodes have joined, want the owner's 2", joined)
	}
	for _, path := range slices.Concat(r.glob("*.log"), r.glob("*.out"), r.glob("job/status.json")) {
		if strings.Contains(testkit.ReadText(path), strings.TrimSpace(ownSecret())) {
			t.Fatalf("%s shows the secret", path)
		}
	}
	c.succeed(10)
}

func TestANodeNeverServesASecondUsersCoordinator(t *testing.T) {
	for flag, why := range map[string]string{
		"--insecure=false": "its secret or certificate is not this job's",
		"--insecure=true":  "it has no secret or certificate, and this node has one",
	} {
		t.Run(flag, func(t *testing.T) {
			r := secondUserRig(t)
			home := r.path("other-home")
			stranger := r.startAsOther(home, "--role=coordinator", "--listen", r.addr, "--out", home+"/job", "--ps=1", flag)
			r.worker().awaitLog(why)
			r.server().awaitLog(why)
			if strings.Contains(stranger.stderr(), "a node joined") {
				t.Fatal("a node has joined the stranger's job")
			}
		})
	}
}

func TestAUserWithNoHomeToWriteInNeedsNoExtraStep(t *testing.T) {
	r := secondUserRig(t)
	home := r.path("other-home")
	testkit.NoError(t, os.Chmod(home, 0o500))
	coordinator := r.startAsOther("", "--role=coordinator", "--listen", r.addr, "--out", r.out, "--ps=1")
	r.startAsOther(home, "--role=worker", "--join", r.addr).awaitLog("joined")
	r.startAsOther("/no-such-home", "--role=worker", "--join", r.addr).awaitLog("joined")
	r.worker().awaitLog("is not this job's")
	wantRunning(t, coordinator)
}

func TestARoleWithNowhereToKeepASecretIsRefused(t *testing.T) {
	r := secondUserRig(t)
	planted := r.write("muster-secret-54321/secret", otherSecret)
	said := r.startAsOther("", "--role=worker", "--join", r.addr).wantExit(2).stderr()
	testkit.WantText(t, "the refusal", said, filepath.Dir(planted), "belongs to another user", "--secret-file")
}

func TestTheOwnerAddsANodeToALocalClusterWithNoFlag(t *testing.T) {
	r := parallelRig(t)
	supervisor := r.supervised("--listen", r.addr)
	p := r.program()
	r.worker()
	r.server()
	r.awaitNodes(3, 3)
	p.pass(steps(0, 20))
	wantExact(t, p.audit(), 20)
	p.finish()
	supervisor.wantExit(0)
	if len(ownSecret()) < 32 {
		t.Fatal("the user's secret has gone with the job")
	}
}
