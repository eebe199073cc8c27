//go:build linux

package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// withPairs writes uneven files of pairs, with more items than a step draws. Each user comes once, so only the history says anything.
func (r *rig) withPairs() *rig {
	r.t.Helper()
	pairs := func(seed, rows int) string {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		var text strings.Builder
		text.WriteString("visit,history,item,genre\n")
		for row := range rows {
			first, last := random.IntN(300), random.IntN(300)
			item := (last + 1) % 300
			fmt.Fprintf(&text, "v%d-%d,i%d|i%d,i%d,g%d\n", seed, row, first, last, item, item%7)
		}
		return text.String()
	}
	for i, rows := range []int{3999, 1, 997, 6} {
		r.write(fmt.Sprintf("data/part-%d.csv", i), pairs(i, rows))
	}
	r.write("test.csv", pairs(99, 300))
	return r
}

// retrievalFlags overrides the label that trainingFlags would give.
var retrievalFlags = []string{
	"--label=", "--task=retrieval", "--user=visit", "--item=item", "--shares=history=item", "--set=model.dim=16",
	"--set=train.schedule=constant",
}

func retrieval(more ...string) []string { return slices.Concat(retrievalFlags, more) }

func TestSyncRetrievalGivesTheSameBytesAndFiguresUnderKills(t *testing.T) {
	r := parallelRig(t).withPairs()
	run := r.train(endless, retrieval("--mode=sync", "--workers=3", "--ps=2", "--checkpoint-every=100ms")...)
	r.killEachRole(3, 2)
	r.stop(run)
	epochs := r.finishTraining(retrieval("--mode=sync", "--workers=1", "--ps=2")...)
	calm := newRig(t).withPairs()
	calm.train(epochs, retrieval("--mode=sync", "--workers=1", "--ps=1")...).wantExit(0)
	if got, want := r.modelDigest(), calm.modelDigest(); got != want {
		t.Errorf("after %d epochs the weights and values are %s, and with no kills they are %s", epochs, got, want)
	}
	if recall := calm.status().Metrics["recall_at_20"]; recall < 0.3 {
		t.Errorf("the recall is %v, and a guess would give 0.07", recall)
	}
	if got, want := r.status().Metrics, calm.status().Metrics; len(got) != 2 || !maps.Equal(got, want) {
		t.Errorf("the test's figures are %v, and with no kills they are %v", got, want)
	}
}

func TestRetrievalCountsEachPairAndValueOnceUnderKills(t *testing.T) {
	r := parallelRig(t).withPairs()
	run := r.train(endless, retrieval("--workers=3", "--ps=2", "--checkpoint-every=100ms")...)
	r.killEachRole(3, 2)
	r.stop(run)
	// A file of values is named by its content. Without them, gathering them is the first work that a resumed job has.
	values := r.glob("job/values/*")
	testkit.NoError(t, os.RemoveAll(r.path("job/values")))
	r.stallGathering()
	r.killAll()
	r.kill(r.stallGathering().pid)
	r.start("worker", "--join", r.addr)
	r.awaitTraining(r.status().Restarts)
	if got := r.glob("job/values/*"); len(got) != 2 || !slices.Equal(got, values) {
		t.Errorf("the values are now in %v, and were in %v", got, values)
	}
	r.killAll()
	r.finishTraining(retrieval("--ps=2")...)
}

// stallGathering resumes a job that lacks its values, and returns its only worker, which is frozen before it can gather them.
func (r *rig) stallGathering() *process {
	r.t.Helper()
	r.start("coordinator", r.trainingFlags(endless, retrieval("--listen", r.addr, "--ps=2")...)...)
	worker := r.start("worker", "--join", r.addr)
	worker.awaitLog("joined")
	r.freeze(worker.pid)
	server := r.start("ps", "--join", r.addr)
	r.start("ps", "--join", r.addr)
	r.awaitStatus("that the job has resumed", func(s job.Status) bool {
		return slices.Contains(pidsOf(s, roleServer), server.pid) && s.Resumed != ""
	})
	r.freshStatus()
	if found := r.glob("job/values/*"); found != nil {
		r.t.Fatalf("%v were gathered without a worker", found)
	}
	return worker
}
