//go:build linux

package integration

import (
	"maps"
	"slices"
	"testing"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestProfilesRouteByLabelsAndFallBack(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(0, 1, "--profiles")
	r.node(roleServer, "--node-label=zone=c")
	inA, inB := r.worker("--node-label=zone=a"), r.worker("--node-label=zone=b")
	c.awaitWorkers(2)
	r.awaitStatus("the labels", func(s job.Status) bool {
		return slices.ContainsFunc(s.Nodes, func(n job.Node) bool { return n.Role == roleServer && n.Labels["zone"] == "c" }) &&
			slices.ContainsFunc(s.Nodes, func(n job.Node) bool { return n.PID == inA.pid && n.Labels["zone"] == "a" })
	})
	r.open(script.Before)
	done, fallbacks := 0, int64(0)
	// route runs ten steps by hand and ten in a pass, and checks where.
	route := func(profile string, only *process) {
		t.Helper()
		b := script.Batch{First: done, Count: 10, Profile: profile, Step: script.Step{Gate: script.Before}}
		c.schedule(b)
		c.join()
		b.First += b.Count
		c.pass(b)
		used := map[int]bool{}
		for _, v := range r.arrivalsAt(script.Before) {
			if v.Piece >= done {
				used[v.PID] = true
			}
		}
		done += 20
		if only == nil {
			fallbacks += 20
		} else if !maps.Equal(used, map[int]bool{only.pid: true}) {
			t.Fatalf("the profile %q used the workers %v, want only %d", profile, used, only.pid)
		}
		if got := r.freshStatus().Fallbacks; got != fallbacks {
			t.Fatalf("after the profile %q there are %d fallbacks, want %d", profile, got, fallbacks)
		}
	}
	route(script.ZoneA, inA)
	route(script.ScoredZoneB, inB)
	for _, failing := range []string{script.Panicking, "missing"} {
		route(failing, nil)
		testkit.WantText(t, "the log", c.coordinator.stderr(), `"profile": "`+failing+`"`)
	}
	r.kill(inA.pid)
	c.awaitWorkers(1)
	route(script.ZoneA, nil)
	c.succeed(done)
}
