//go:build linux

package integration

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestTheOptimizersStateIsCarriedOnceDespiteKills(t *testing.T) {
	for _, victim := range []string{roleServer, roleCoordinator} {
		t.Run(victim, func(t *testing.T) {
			r := newS3Rig(t)
			origin := r.root + "/origin"
			r.train(1, append([]string{"--workers=1", "--out=" + origin}, shardedSync...)...).wantExit(0)
			var reads, free, held atomic.Int32
			free.Store(1 << 30)
			opened := make(chan struct{})
			r.through(s3test.Proxy(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
				isState := strings.Contains(request.URL.Path, "/origin/") && strings.HasPrefix(path.Base(request.URL.Path), "server-")
				if isState && reads.Add(1) > free.Load() {
					held.Add(1)
					select {
					case <-opened:
					case <-request.Context().Done():
						return
					}
				}
				server.ServeHTTP(w, request)
			}))
			flags := slices.Concat(shardedSync, []string{"--init-from", origin})
			calm := r.train(1, append(flags, "--workers=1", "--out="+r.root+"/calm")...).wantExit(0)
			testkit.WantText(t, "the output", calm.stdout(), "the optimizer's state is carried over")

			// The last reads are those of the pass that sets the state, so this stops it when most of its pieces are done.
			free.Store(2*reads.Load() - 8)
			run := r.train(1, append(flags, "--workers=2", "--ps=3", "--set=checkpoint.every=100ms")...)
			await(t, "the last pieces of the state are being read", func() bool { return held.Load() > 0 })
			nodes := r.awaitNodes(2, 3)
			r.kill(pidsOf(nodes, roleWorker)[0], pidsOf(nodes, victim)[0])
			close(opened)
			run.wantExit(0)
			r.wantTrained(1)
			if got, want := r.get("job/model/model.json"), r.get("calm/model/model.json"); got != want {
				t.Errorf("the shards' checksums differ:\n%s\n%s", got, want)
			}
		})
	}
}
