//go:build linux

package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
)

// tornPieces fill two rounds. The worker that first runs the last piece dies.
const tornPieces = 4

// startHeavy starts a job in which each piece pushes once, in a frame for each of two partitions.
func (r *rig) startHeavy(over transport, round int, args ...string) *process {
	r.env = append(r.env, script.PartitionsVariable+"=2")
	flags := []string{"--scenario=heavy", fmt.Sprint("--pieces=", tornPieces), fmt.Sprint("--round=", round)}
	return r.supervised(slices.Concat(flags, over.flags, args)...)
}

var faultAddress = regexp.MustCompile(`unexpected fault address (0x[0-9a-f]+)`)

// tearInSharedMemory has the worker make all but the start of its arenas read-only, so that its copy of a frame kills it.
func (r *rig) tearInSharedMemory(round int) *process {
	run := r.startHeavy(overSharedMemory, round, "--workers=1", fmt.Sprint("--hold-from=", tornPieces-1), "--action=tear")
	doomed := r.next(script.Before)
	doomed.release()
	awaitGone(r.t, doomed.PID)
	var logs string
	for _, path := range r.glob("job/logs/worker*.log") {
		logs += testkit.ReadText(path)
	}
	crash := faultAddress.FindStringSubmatch(logs)
	// The note lists the first read-only byte of each arena. A copy need not go in order, so it may meet a later one first.
	if crash == nil || !slices.ContainsFunc(strings.Fields(doomed.Note), func(first string) bool {
		return testkit.Must(strconv.ParseUint(crash[1], 0, 64))-testkit.Must(strconv.ParseUint(first, 0, 64)) < 1<<20
	}) {
		r.t.Fatalf("the worker did not die in writing to any of %s", doomed.Note)
	}
	return run
}

// tearOverTCP kills the worker once a frozen server's socket has a part of its frame. The frame is larger than the window
// that gRPC lets a sender fill, so the worker cannot have written all of it.
func (r *rig) tearOverTCP(round int) *process {
	run := r.startHeavy(overTCP, round, "--workers=1", fmt.Sprint("--hold-from=", tornPieces-1), "--lost-after=60s")
	doomed := r.next(script.Before)
	status := r.awaitNodes(1, 2)
	if hasArena(doomed.PID) || !overTCP.carries(doomed.PID, status) {
		r.t.Fatal("the worker's payloads do not travel over TCP")
	}
	server := pidsOf(status, roleServer)[0]
	r.freeze(server)
	doomed.release()
	await(r.t, "a part of the frame to arrive", func() bool {
		// Pings are far smaller than this.
		return slices.ContainsFunc(connectionsOf(server), func(c connection) bool { return c.unread > 16<<10 })
	})
	r.kill(doomed.PID)
	r.thaw(server)
	return run
}

func TestAWorkerKilledWhileItWritesAFrameChangesNothing(t *testing.T) {
	t.Parallel()
	for mode, round := range map[string]int{"async": 0, "sync": 2} {
		t.Run(mode, func(t *testing.T) {
			calm := newRig(t).startHeavy(overSharedMemory, round, "--workers=1", "--ps=1").printedAudit()
			if calm.Pushes != tornPieces {
				t.Fatalf("with no fault %d pushes were applied, want %d", calm.Pushes, tornPieces)
			}
			for over, tear := range map[string]func(*rig, int) *process{
				overSharedMemory.name: (*rig).tearInSharedMemory, overTCP.name: (*rig).tearOverTCP,
			} {
				t.Run(over, func(t *testing.T) {
					r := newRig(t)
					run := tear(r, round)
					r.open(script.Before)
					if got := run.printedAudit(); got.Pushes != calm.Pushes || got.Model != calm.Model {
						t.Errorf("the servers hold %+v, and with no fault %+v", got, calm)
					}
					r.wantRestarts(0)
				})
			}
		})
	}
}
