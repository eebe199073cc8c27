package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// withoutOutput runs a command whose standard output refuses every write.
func (d *desk) withoutOutput(line string) (code int, stderr string) {
	d.Helper()
	self, err := os.Executable()
	d.check(err)
	readOnly, err := os.Open(os.DevNull)
	d.check(err)
	defer readOnly.Close()
	words := strings.Fields(line)
	var said strings.Builder
	cmd := exec.CommandContext(d.Context(), self, words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.dir, readOnly, &said
	cmd.Env = append(os.Environ(), commandVariable+"="+words[0], "TMPDIR="+d.dir, "GORACE=atexit_sleep_ms=0", "MUSTER_LOST_AFTER=20s")
	_ = cmd.Run()
	return cmd.ProcessState.ExitCode(), said.String()
}

func TestLostOutputFailsEveryCommandButAJob(t *testing.T) {
	d := newDesk(t)
	if code, said := d.withoutOutput("muster run --train rows.csv --label y --model linear --epochs 1 --workers 1 --out job"); code != 0 {
		t.Fatalf("the job ended with %d: %s", code, said)
	}
	for _, line := range []string{
		"muster eval job rows.csv", "muster eval job rows.csv --json", "muster predict job rows.csv",
		"muster status job", "muster status job --json",
		"muster version", "muster --version", "muster completion bash", "muster", "muster help run", "muster run --help", "worker --help",
	} {
		code, said := d.withoutOutput(line)
		if code != exitFailed || strings.Count(said, "\n") != 1 || !strings.Contains(said, "bad file descriptor") {
			t.Errorf("%q ended with %d: %s", line, code, said)
		}
	}
}
