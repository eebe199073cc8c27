package liveness

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

// script disturbs a healthy cluster. The rig then runs for a minute more, so want is every verdict that ever comes.
type script struct {
	name string
	play func(r *rig)
	want []string
}

func runScripts(t *testing.T, scripts []script) {
	for _, s := range scripts {
		t.Run(s.name, func(t *testing.T) {
			r := newRig()
			s.play(r)
			r.run(time.Minute)
			if !slices.Equal(r.log, s.want) {
				t.Errorf("the verdicts are\n%s\nwant\n%s", strings.Join(r.log, "\n"), strings.Join(s.want, "\n"))
			}
		})
	}
}

// A worker's silence includes the beat that followed its last heartbeat, so it is one beat ahead of the script's time.
func TestSilence(t *testing.T) {
	runScripts(t, []script{
		{"nothing happens", func(*rig) {}, nil},
		{
			"a worker freezes", func(r *rig) { r.freeze("w1") },
			[]string{"2.5s end w1 (blame true): it has been silent for 2.75s, and gossip says that it is dead"},
		},
		{
			"a server freezes", func(r *rig) { r.freeze("a") },
			[]string{"2.75s lose a: the server is lost: it has been silent for 2.75s, and gossip says that it is dead"},
		},
		{
			"a worker is cut off from the coordinator alone", func(r *rig) { r.peers["w1"].silent = true },
			[]string{"8s end w1 (blame true): it has been silent for 8.25s"},
		},
		{
			"a server is cut off from the coordinator alone", func(r *rig) { r.peers["a"].silent = true },
			[]string{"8.25s lose a: the server is lost: it has been silent for 8.25s"},
		},
		{"a worker that never gossiped freezes", func(r *rig) {
			r.join("w3", pb.RoleWorker)
			r.freeze("w3")
		}, []string{"8.25s end w3 (blame true): it has been silent for 8.25s"}},
		{"heartbeats and pings overrule gossip", func(r *rig) { r.peers["w1"].dead, r.peers["a"].dead = true, true }, nil},
		{"results count as a sign of life", func(r *rig) {
			r.freeze("w1")
			for range 10 {
				r.run(2 * time.Second)
				r.Hear(r.peers["w1"].session, nil)
			}
			r.thaw("w1")
		}, nil},
		{"blips do not add up", func(r *rig) {
			for range 10 {
				r.freeze("w1")
				r.run(2250 * time.Millisecond)
				r.thaw("w1")
				r.freeze("a")
				r.run(2500 * time.Millisecond)
				r.thaw("a")
			}
		}, nil},
		{"gossip alone judges a server with no place", func(r *rig) {
			r.join("d", pb.RoleServer).silent = true
			r.run(20 * time.Second)
			r.freeze("d")
		}, []string{"20.25s end d (blame false): gossip says that it is dead"}},
	})
}

func TestACoordinatorThatStoodStillBlamesNoOne(t *testing.T) {
	// While it stands still it reads no message, and its gossip gives everyone up.
	standStill := func(r *rig, span time.Duration, beats int) {
		for name := range r.peers {
			r.freeze(name)
		}
		for range beats {
			r.now += span / time.Duration(beats)
			r.check()
			r.run(beat)
		}
		for name := range r.peers {
			r.thaw(name)
		}
	}
	runScripts(t, []script{
		{"frozen for an hour", func(r *rig) { standStill(r, time.Hour, 1) }, nil},
		{"starved to nine beats in a minute", func(r *rig) { standStill(r, time.Minute, 9) }, nil},
		{"checks count no silence", func(r *rig) {
			r.freeze("w1")
			for range 100 {
				r.check()
			}
			r.thaw("w1")
		}, nil},
	})
}

func TestBrokenConnections(t *testing.T) {
	kill := func(r *rig, names ...string) {
		for _, name := range names {
			r.disconnect(name)
			r.peers[name].refuses = true
			r.peers[name].ping.Cause = "refused"
		}
		r.check()
	}
	runScripts(t, []script{
		{"a worker's connection ends", func(r *rig) { r.disconnect("w1") }, []string{"0s end w1 (blame true): its connection has ended"}},
		{"a server's session ends, and it still answers", func(r *rig) {
			r.replicate()
			r.disconnect("a")
		}, []string{"0s end a (blame true): its connection has ended"}},
		{
			"a server with the only copy is killed", func(r *rig) { kill(r, "a") },
			[]string{"0s end a (blame true): its connection has ended", "1s lose a: the server is lost: refused"},
		},
		{"of two killed servers, only the first can be spared", func(r *rig) {
			r.replicate()
			kill(r, "a", "b")
		}, []string{
			"0s end a (blame true): its connection has ended", "0s end b (blame true): its connection has ended",
			"0s lose a: the server is lost: refused", "1s lose b: the server is lost: refused",
		}},
		{"a server that has joined again refuses for a moment", func(r *rig) {
			r.replicate()
			r.Leave(r.peers["a"].session)
			a := r.join("a", pb.RoleServer)
			r.Rejoin(0, a.session)
			a.refuses = true
			r.run(750 * time.Millisecond)
			a.refuses = false
		}, nil},
		{"another process answers at a server's address", func(r *rig) {
			r.peers["a"].ping.Replaced = &fault.Error{Message: "it was restarted"}
			r.check()
		}, []string{"0s lose a: it was restarted"}},
	})
}

func TestBrokenLinks(t *testing.T) {
	cut := func(r *rig, worker string, servers ...string) { r.peers[worker].unreachable = servers }
	const stalled = "the server is lost: nothing gets through between it and ps "
	runScripts(t, []script{
		{
			"one worker's bad link loses the worker, once", func(r *rig) { cut(r, "w1", "a", "b") },
			[]string{"250ms end w1 (blame false): it cannot reach ps a, which others can"},
		},
		{"no worker can reach a server", func(r *rig) {
			cut(r, "w1", "a")
			cut(r, "w2", "a")
		}, []string{"2.75s lose a: no worker can reach the server"}},
		{"no worker can reach a server that has joined again from another address", func(r *rig) {
			r.Leave(r.peers["a"].session)
			r.Rejoin(0, r.join("moved", pb.RoleServer).session)
			cut(r, "w1", "a")
			cut(r, "w2", "a")
		}, []string{"2.75s lose a: no worker can reach the server"}},
		{"no worker can reach a server for a moment, twice", func(r *rig) {
			for range 2 {
				cut(r, "w1", "a")
				cut(r, "w2", "a")
				r.run(2500 * time.Millisecond)
				cut(r, "w1")
				cut(r, "w2")
				r.run(beat)
			}
		}, nil},
		{"a worker is not blamed for a server that is silent", func(r *rig) {
			r.peers["a"].silent = true
			r.run(time.Second)
			cut(r, "w1", "a")
		}, []string{"8.25s lose a: the server is lost: it has been silent for 8.25s"}},
		{"a worker that cannot start gets one warning, and condemns no server", func(r *rig) {
			r.Leave(r.peers["w1"].session)
			r.Leave(r.peers["w2"].session)
			r.join("w3", pb.RoleWorker).starting = true
			cut(r, "w3", "a")
		}, []string{"250ms warn that w3 cannot reach a"}},
		{"stalled forwards lose the receiver", func(r *rig) {
			r.replicate()
			r.peers["a"].stalledTo = []string{"b"}
		}, []string{"10.5s lose b: " + stalled + "a"}},
		{"or the sender, if the job needs the receiver", func(r *rig) {
			r.copies = [][]string{{"a", "b"}, {"b"}}
			r.peers["a"].stalledTo = []string{"b"}
		}, []string{"10.5s lose a: " + stalled + "b"}},
		{"or the sender, if it is part of more stalls", func(r *rig) {
			r.replicate()
			r.peers["a"].stalledTo = []string{"b", "c"}
		}, []string{"10.5s lose a: " + stalled + "c"}},
		{"slow forwards are no stall", func(r *rig) {
			r.peers["a"].stalledTo = []string{"b"}
			for range 5 {
				r.run(10 * time.Second)
				r.peers["a"].acknowledged++
			}
			r.peers["a"].stalledTo = nil
		}, nil},
	})
}

func TestServersThatJoinLate(t *testing.T) {
	const went = "the server went before it was taken in"
	runScripts(t, []script{
		{"one that answers is admitted", func(r *rig) { r.enrol("d", true) }, []string{"250ms admit d"}},
		{"one that cannot be reached waits", func(r *rig) {
			d := r.enrol("d", true)
			d.refuses = true
			r.run(20 * time.Second)
			d.refuses = false
		}, []string{"5s warn of d: refused", "20.25s admit d"}},
		{"one freezes while it waits", func(r *rig) {
			r.enrol("d", true).silent = true
			r.run(time.Second)
			r.freeze("d")
		}, []string{"1.25s lose d: " + went}},
		{"one that was rejected is never admitted again", func(r *rig) {
			d := r.enrol("d", true)
			r.run(time.Second)
			r.Reject(d.ping.Place)
			r.run(time.Hour)
			r.Leave(d.session)
		}, []string{"250ms admit d", "1h0m1.25s lose d: " + went}},
		{"one that keeps being lost waits longer each time", func(r *rig) {
			for range 4 {
				r.Remove(r.peers["a"].ping.Place)
				r.enrol("a", true)
				r.run(40 * time.Second)
			}
		}, []string{"250ms admit a", "45s admit a", "1m35s admit a", "2m35s admit a"}},
	})
}

func TestLateNewsIsIgnored(t *testing.T) {
	runScripts(t, []script{
		{"a lost worker wakes, complains and hangs up", func(r *rig) {
			r.freeze("w1")
			r.run(3 * time.Second)
			r.thaw("w1")
			r.peers["w1"].unreachable = []string{"a"}
			r.run(time.Minute)
			r.disconnect("w1")
		}, []string{"2.5s end w1 (blame true): it has been silent for 2.75s, and gossip says that it is dead"}},
		{"a server that was removed hangs up, refuses, and is complained of", func(r *rig) {
			r.Remove(0)
			r.disconnect("a")
			r.peers["a"].refuses = true
			r.peers["w1"].unreachable = []string{"a"}
			r.peers["b"].stalledTo = []string{"a"}
		}, nil},
	})
}
