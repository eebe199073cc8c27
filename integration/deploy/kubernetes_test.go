//go:build linux && deploy

package deploy

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// awaitJob waits for a Job to end, and checks how.
func (c *cluster) awaitJob(name, want string) {
	c.Helper()
	type condition struct{ Type, Status, Reason string }
	c.await("the Job "+name+" to end", func() bool {
		conditions := get[struct {
			Status struct{ Conditions []condition }
		}](c, "/apis/batch/v1/namespaces/default/jobs/"+name).Status.Conditions
		i := slices.IndexFunc(conditions, func(k condition) bool {
			return k.Status == "True" && (k.Type == "Complete" || k.Type == "Failed")
		})
		if i >= 0 && !strings.HasPrefix(conditions[i].Type+" "+conditions[i].Reason, want) {
			c.Fatalf("the Job %s has ended as %+v, want %s", name, conditions[i], want)
		}
		return i >= 0
	})
}

func TestKubernetes(t *testing.T) {
	isolated(t, kubernetesPrograms, func(s *site) {
		c := s.startKubernetes()
		good := s.newTraining("good")
		// One crash is all that may count against a Job, so the coordinator's two restarts must not.
		apply := func(workers string) {
			c.deploy(good, "kubernetes", "--workers="+workers, "--max-restarts=1", "--cpus=2", "--memory=1G")
		}
		apply("1")
		good.awaitStatus("a start with one worker", func(s job.Status) bool { return len(s.Nodes) == 4 })
		apply("2")
		status := good.awaitTraining(0)
		s.await("every pod's probes to pass", func() bool {
			return !slices.ContainsFunc(c.pods, func(k *container) bool { return !k.ready })
		})
		good.signal(status, "ps", syscall.SIGKILL)
		good.preempt(1, func(job.Status) {
			apply("2")
			c.evict("good")
		})
		good.wantExactCount(2)
		for _, role := range []string{"coordinator", "ps", "worker"} {
			c.awaitJob("good-"+role, "Complete")
		}
		s.awaitNoNodes()
		c.wantExits("good", "coordinator", 138, 143, 0)

		logs, err := filepath.Glob(s.path("*-good-worker-*.log"))
		if err != nil || len(logs) != 2 {
			t.Fatalf("the workers have the logs %v, want two: %v", logs, err)
		}
		if line, _, _ := strings.Cut(testkit.ReadText(logs[0]), "\n"); !json.Valid([]byte(line)) {
			t.Fatalf("a worker logged %q, which is not JSON", line)
		}
	})
}

func TestKubernetesFatalError(t *testing.T) {
	isolated(t, kubernetesPrograms, func(s *site) {
		c := s.startKubernetes()
		bad := s.newTraining("bad")
		// A worker that has not joined by the time of the failure waits this long.
		c.deploy(bad, "kubernetes", fatalFlag, "--join-timeout=20s")
		c.awaitJob("bad-coordinator", "Failed PodFailurePolicy")
		c.awaitJob("bad-ps", "Failed")
		c.awaitJob("bad-worker", "Failed")
		s.awaitNoNodes()
		bad.wantFatalError()
		c.wantExits("bad", "coordinator", 1)
		c.wantExits("bad", "ps", 1, 1)
		c.wantExits("bad", "worker", 1, 1)
	})
}
