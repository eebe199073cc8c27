package coord

import (
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestPointsAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		name := t.TempDir()
		RegisterScorer(name, func(c sched.Candidate) (float64, bool) { return 1000, c.Function == "step" })
		profiles := sched.Profiles{"p": {
			Labels: map[string]string{"zone": "a"}, Prefer: map[string]string{"disk": "ssd", "gpu": ""},
			Load: 8, Speed: 20, Cached: 100, Scorer: name,
		}}
		good := sched.Candidate{Function: "step", Labels: map[string]string{"zone": "a", "disk": "ssd"}, Load: 0.5, Speed: 2, Cached: true}
		if score, eligible, err := profiles.Score("p", good, consult); score != 1+4+40+100+1000 || !eligible || err != nil {
			t.Errorf("got %v, %v, %v", score, eligible, err)
		}
		for _, c := range []sched.Candidate{{Function: "step"}, {Function: "other", Labels: good.Labels}} {
			if _, eligible, err := profiles.Score("p", c, consult); eligible || err != nil {
				t.Errorf("%v is eligible: %v", c, err)
			}
		}
	})
}

func TestABrokenScorerIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		for want, score := range map[string]func(sched.Candidate) (float64, bool){
			"panicked":       func(sched.Candidate) (float64, bool) { panic("no") },
			"gave the score": func(sched.Candidate) (float64, bool) { return math.NaN(), true },
		} {
			name := t.TempDir()
			RegisterScorer(name, score)
			if _, _, err := consult(name, sched.Candidate{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		name, calls := t.TempDir(), make(chan struct{}, 8)
		RegisterScorer(name, func(sched.Candidate) (float64, bool) {
			calls <- struct{}{}
			<-release
			return 1, true
		})
		for range 3 {
			if _, _, err := consult(name, sched.Candidate{}); err == nil {
				t.Error("a scorer that hangs gave no error")
			}
		}
		<-calls
		if len(calls) > 0 {
			t.Error("a scorer that hangs was called again")
		}
		close(release)
		synctest.Wait()
		if _, eligible, err := consult(name, sched.Candidate{}); !eligible || err != nil {
			t.Errorf("a scorer that has returned is not asked again: %v", err)
		}
	})
}

func TestAScorerIsNotBlamedForAFrozenProcess(t *testing.T) {
	const asChild = "MUSTER_TEST_FREEZE"
	if os.Getenv(asChild) != "" {
		RegisterScorer("freezing", func(sched.Candidate) (float64, bool) {
			// The pauses let the wait begin before the freeze, and its timer fire before the answer.
			time.Sleep(scorerTimeout / 100)
			err := syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			time.Sleep(scorerTimeout / 100)
			return 1, err == nil
		})
		if _, eligible, err := consult("freezing", sched.Candidate{}); !eligible {
			t.Fatalf("the answer was dropped: %v", err)
		}
		return
	}
	var output strings.Builder
	child := exec.CommandContext(t.Context(), testkit.Must(os.Executable()), "-test.run="+t.Name())
	child.Env, child.Stdout = append(os.Environ(), asChild+"=1"), &output
	testkit.NoError(t, child.Start())
	var status syscall.WaitStatus
	testkit.Must(syscall.Wait4(child.Process.Pid, &status, syscall.WUNTRACED, nil))
	time.Sleep(2 * scorerTimeout)
	testkit.NoError(t, child.Process.Signal(syscall.SIGCONT))
	if err := child.Wait(); err != nil {
		t.Errorf("%v: %s", err, &output)
	}
}
