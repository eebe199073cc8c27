package launch

import (
	"os/exec"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestOnlyTheRuntimesOwnWordsMakeACrashOneOfMemory(t *testing.T) {
	for log, want := range map[string]bool{
		"  fatal error: runtime: out of memory\n  \n  runtime stack:":   true,
		"  fatal error: out of memory allocating heap arena map":        true,
		"  fatal error: runtime: cannot allocate memory":                true,
		"  ERROR out of memory\n  fatal error: concurrent map writes":   false,
		"  panic: the program's own text says that it is out of memory": false,
	} {
		if allocationFailed(log) != want {
			t.Errorf("%q: want %v", log, want)
		}
	}
}

// victim returns a small child that has died as if by the kernel's hand.
func victim(t *testing.T, role string) *child {
	t.Helper()
	cmd := exec.Command("sh", "-c", "kill -9 $$")
	c := &child{member: &member{role: role, name: role}, cmd: cmd, started: time.Now(), hitByKernel: true}
	err := c.cmd.Run()
	if c.cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return c
}

func watchfulSupervisor(t *testing.T) *supervisor {
	t.Helper()
	if memory.Allowed() == 0 {
		t.Skip("this system reports no kills")
	}
	return &supervisor{process: &process{log: zap.NewNop()}}
}

func (s *supervisor) advance() {
	status := &Status{State: stateRunning}
	status.Progress.ExamplesApplied = s.progress.applied + 1
	s.progress.note(&report{Status: status})
}

func wantOutOfMemory(t *testing.T, err error, text string) {
	t.Helper()
	if !fault.HasReason(err, fault.OutOfMemory) {
		t.Fatalf("got %v, want a lack of memory", err)
	}
	testkit.WantText(t, "the error", err.Error(), text)
}

func TestASecondKillWithNoProgressFailsTheJob(t *testing.T) {
	s := watchfulSupervisor(t)
	server, coordinator := victim(t, pb.RoleServer), victim(t, pb.RoleCoordinator)
	// One shortage takes both.
	testkit.NoError(t, s.checkMemory(server))
	testkit.NoError(t, s.checkMemory(coordinator))
	s.advance()
	testkit.NoError(t, s.checkMemory(victim(t, pb.RoleServer)))
	s.progress.note(&report{Status: &Status{}, Mark: 7})
	testkit.NoError(t, s.checkMemory(victim(t, pb.RoleServer)))
	wantOutOfMemory(t, s.checkMemory(victim(t, pb.RoleServer)), "second such kill")
}

func TestThreeWorkersKilledWithNoProgressFailTheJob(t *testing.T) {
	s := watchfulSupervisor(t)
	for range 2 {
		s.advance()
		testkit.NoError(t, s.checkMemory(victim(t, pb.RoleWorker)))
		testkit.NoError(t, s.checkMemory(victim(t, pb.RoleWorker)))
	}
	wantOutOfMemory(t, s.checkMemory(victim(t, pb.RoleWorker)), "the workers do not fit")
}
