//go:build linux

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
)

// asNobody takes root's right to read and write everything from a command.
func (r *rig) asNobody(cmd *exec.Cmd) *exec.Cmd {
	r.t.Helper()
	if os.Geteuid() == 0 {
		testkit.NoError(r.t, os.Chmod(r.dir, 0o777))
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	return cmd
}

func TestEachFailureIsRecordedWithItsReason(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name    string
		start   func(r *rig) *process
		code    int
		reason  string
		message []string
		// stack is where it must lead.
		stack string
	}{
		{
			name: "a bad job file", code: 2, reason: "bad_config",
			message: []string{"job.yaml", "3", "learning_rte", "learning_rate"},
			start: func(r *rig) *process {
				return r.train(1, r.write("job.yaml", "train:\n  batch_size: 64\n  learning_rte: 0.1\n"))
			},
		},
		{name: "an unknown label", code: 2, reason: "bad_config", message: []string{"bought"}, start: func(r *rig) *process {
			return r.train(1, "--label=bought")
		}},
		{name: "missing data", code: 1, reason: "bad_data", message: []string{"absent.csv"}, start: func(r *rig) *process {
			return r.train(1, "--train=absent.csv")
		}},
		{
			name: "unreadable data", code: 1, reason: "bad_data", message: []string{"part-2.csv", "permission denied"},
			start: func(r *rig) *process {
				cmd := r.command("muster", append([]string{"run"}, r.trainingFlags(1)...)...)
				testkit.NoError(r.t, os.Chmod(r.path("data/part-2.csv"), 0))
				return r.launch("muster", r.asNobody(cmd))
			},
		},
		{name: "a bad row", code: 1, reason: "bad_row", message: []string{"part-9.csv", "42"}, start: func(r *rig) *process {
			r.writeData()
			r.write("data/part-9.csv", clicks(9, 40)+"1,u1,s1,0.5,surplus\n")
			return r.train(1)
		}},
		{
			name: "a folder that cannot be written", code: 1, reason: "output_unwritable", message: []string{"records", "--out"},
			start: func(r *rig) *process {
				r.write("job/records", "a file where a folder must go")
				return r.train(1)
			},
		},
		{
			name: "a process that cannot be spawned", code: 1, reason: "spawn_failed", message: []string{"worker-", "executable"},
			start: func(r *rig) *process {
				testkit.NoError(r.t, os.Link(filepath.Join(binaries, "muster"), r.path("muster")))
				run := r.launch("muster", r.tool(r.path("muster"), append([]string{"run"}, r.trainingFlags(endless)...)...))
				s := r.awaitNodes(2, 1)
				testkit.NoError(r.t, os.Remove(r.path("muster")))
				r.kill(pidsOf(s, roleWorker)[0])
				return run
			},
		},
		{
			name: "a port in use under muster run", code: 1, reason: "port_in_use", message: []string{"--listen"},
			start: func(r *rig) *process {
				return r.train(1, "--listen", r.listen().Addr().String())
			},
		},
		{
			name: "a port in use under the coordinator", code: 1, reason: "port_in_use", message: []string{"--listen"},
			start: func(r *rig) *process {
				return r.start("coordinator", r.trainingFlags(1, "--listen", r.listen().Addr().String())...)
			},
		},
		{
			name: "servers that never came", code: 1, reason: "servers_missing", message: []string{"0 of 2", "--join"},
			start: func(r *rig) *process {
				return r.start("coordinator", r.trainingFlags(1, "--listen", r.addr, "--ps=2", "--join-timeout=200ms")...)
			},
		},
		{name: "a diverged model", code: 1, reason: "diverged", message: []string{"learning_rate"}, start: func(r *rig) *process {
			return r.train(3, "--model=deepfm", "--set=train.optimizer=sgd", "--set=train.learning_rate=1e30")
		}},
		{name: "a push that is not finite", code: 1, reason: "diverged", message: []string{"bias"}, start: func(r *rig) *process {
			return r.supervised("--scenario=passes", "--action=diverge")
		}},
		{
			name: "a closure's error", code: 1, reason: "closure_error", message: []string{"worker", `"step"`, "the record makes no sense"},
			start: func(r *rig) *process {
				return r.supervised("--scenario=passes", "--action=fail")
			},
		},
		{
			name: "a panic", code: 1, reason: "panic", message: []string{"the step lost its head"}, stack: "program/step.go",
			start: func(r *rig) *process {
				return r.supervised("--scenario=passes", "--action=panic")
			},
		},
		{
			name: "a closure that kills its workers", code: 1, reason: "closure_kills_workers", message: []string{`"step"`},
			start: func(r *rig) *process {
				return r.supervised("--scenario=passes", "--pieces=1", "--action=exit")
			},
		},
		{
			name: "too many restarts", code: 1, reason: "too_many_restarts", message: []string{"max_restarts", "Unavailable"},
			start: func(r *rig) *process {
				run := r.train(endless, "--max-restarts=0")
				r.kill(pidsOf(r.awaitTraining(0), roleServer)...)
				return run
			},
		},
		{name: "anything unexpected", code: 1, reason: "unexpected", message: []string{"no scenario"}, start: func(r *rig) *process {
			return r.supervised("--scenario=unheard-of")
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := parallelRig(t)
			testkit.WantText(t, "the last words", test.start(r).wantExit(test.code).stderr(), test.message...)
			testkit.WantText(t, "the stack", r.wantFailure(test.reason, test.message...).Stack, test.stack)
			// A fatal code is never followed by a restart.
			r.wantRestarts(0)
			r.wantNothingLeft()
			shown := r.start("muster", "status", r.out).wantExit(0).stdout()
			testkit.WantText(t, "muster status", shown, append(test.message, "failed", test.reason)...)
		})
	}
}

// wantNothingLeft looks for processes by the working directory that they have all inherited.
func (r *rig) wantNothingLeft() {
	r.t.Helper()
	links, err := filepath.Glob("/proc/[0-9]*/cwd")
	testkit.NoError(r.t, err)
	for _, link := range links {
		if dir, _ := os.Readlink(link); dir == r.dir {
			r.t.Errorf("%s is still running", filepath.Dir(link))
		}
	}
}

func TestAnUnwritableFolderIsReportedOnStandardError(t *testing.T) {
	r := parallelRig(t)
	testkit.NoError(t, os.Mkdir(r.path("read-only"), 0o555))
	for _, out := range []string{r.path("read-only"), r.write("a-file", "") + "/job"} {
		r.out = out
		for _, cmd := range []*exec.Cmd{
			r.command("muster", append([]string{"run"}, r.trainingFlags(1)...)...),
			r.command("coordinator", r.trainingFlags(1, "--listen", r.addr)...),
		} {
			refused := r.launch("refused", r.asNobody(cmd))
			testkit.WantText(t, "the last words", refused.wantExit(1).stderr(), "cannot be written", filepath.Dir(out), "--out")
		}
	}
	r.wantNothingLeft()
}

func TestAChildThatDiesAtStartIsQuoted(t *testing.T) {
	t.Parallel()
	for _, role := range []string{roleCoordinator, roleWorker, roleServer} {
		t.Run(role, func(t *testing.T) {
			r := parallelRig(t)
			r.env = append(r.env, script.EarlyExitVariable+"="+role)
			r.supervised("--scenario=passes").wantExit(1)
			r.wantFailure("spawn_failed", role, "exit status 7", "the licence file is missing")
			r.wantNothingLeft()
		})
	}
}

func TestAFailedJobDismissesItsNodes(t *testing.T) {
	r := parallelRig(t)
	nodes := []*process{r.worker(), r.server().process}
	r.coordinator(1, "--scenario=passes", "--action=fail").wantExit(1)
	for _, p := range nodes {
		testkit.WantText(t, "the last words", p.wantExit(1).stderr(), "the record makes no sense")
	}
}

func TestBadFlagsGiveOneLine(t *testing.T) {
	r := parallelRig(t)
	for _, args := range [][]string{
		{"muster", "run", "--trian=data"}, {"muster", "run", "--train=data", "--label=clicked", "--workers=many"},
		{"coordinator", "--train=data", "--label=clicked", "--listen=nowhere"}, {"worker"}, {"ps", "--join=nowhere"},
	} {
		if said := r.start(args[0], args[1:]...).wantExit(2).stderr(); strings.Count(said, "\n") != 1 {
			t.Errorf("%v said:\n%s", args, said)
		}
	}
}

func TestSkippedRowsAreCountedInTheStatus(t *testing.T) {
	r := parallelRig(t)
	r.writeData()
	r.write("data/part-1.csv", clicks(1, 1)+strings.Repeat("1,u1,s1,0.5,surplus\n", 2))
	r.train(1, "--set=data.max_bad_rows=2").wantExit(0)
	r.wantTrained(1)
	if skipped := r.status().Progress.BadRows; skipped != 2 {
		t.Fatalf("%d rows were skipped, want 2", skipped)
	}
}
