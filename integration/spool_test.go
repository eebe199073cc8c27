//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestBestWeightsOnDiskNeedFewOpenFiles(t *testing.T) {
	r := parallelRig(t)
	flags := r.wideFlags(16, "--set=train.max_epochs=1", "--set=cluster.partitions=256")
	limited := append([]string{"-c", `ulimit -n 128 && exec "$@"`, "sh", filepath.Join(binaries, "muster")}, flags...)
	r.launch("muster", r.tool("/bin/sh", limited...)).wantExit(0)
	testkit.WantText(t, "the output", r.launch("muster", r.tool("/bin/sh", limited...)).wantExit(0).stdout(), "resumed from")
}

func TestServersFollowAFolderThatMovesBetweenTwoCoordinators(t *testing.T) {
	r := parallelRig(t)
	r.wideFlags(16)
	lead := func() *process {
		return r.start("coordinator", "--listen", r.addr, "--out", r.out, "--train=train.csv", "--validation=validation.csv",
			"--label=label", "--model=fm", "--set=model.dim=16", "--set=train.max_epochs=2")
	}
	first := lead()
	// With no worker yet, the job cannot get to its first save.
	r.start("ps", "--join", r.addr)
	first.awaitLog("the job starts")
	first.terminate()
	first.exitCode()
	moved := r.path("moved")
	testkit.NoError(t, os.Rename(r.out, moved))
	r.out = moved
	second := lead()
	r.start("worker", "--join", r.addr)
	testkit.WantText(t, "the log", second.wantExit(0).stderr(), "resumed from the servers")
}
