package liveness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// This file judges broken links between two nodes that both answer the coordinator.

// complaints is what the workers' latest heartbeats say of the servers.
type complaints struct {
	// against lists the workers that cannot reach a server, by that server's address.
	against map[string][]*session
	// ready counts the workers that take closures.
	ready int
}

func (d *Detector) gatherComplaints() complaints {
	c := complaints{against: map[string][]*session{}}
	for _, worker := range d.sessions {
		if worker.ready {
			c.ready++
		}
		for _, failure := range worker.unreachable {
			c.against[failure.Addr] = append(c.against[failure.Addr], worker)
		}
	}
	for _, workers := range c.against {
		slices.SortFunc(workers, func(a, b *session) int { return cmp.Compare(a.id, b.id) })
	}
	return c
}

// judgeLinks weighs the complaints against a server. If any ready worker can reach the
// server, the workers that cannot are lost. If none can, the server is lost.
func (d *Detector) judgeLinks(s *server, c complaints) {
	var cut []*session
	for _, worker := range c.against[s.addr] {
		if worker.ready {
			cut = append(cut, worker)
		} else if !worker.warned {
			worker.warned = true
			d.decide(Verdict{Kind: WarnOfWorker, Session: worker.id, Place: s.place})
		}
	}
	if c.ready > 0 && len(cut) == c.ready {
		s.cutOff++
		if s.cutOff > cutOffAtMost {
			d.loseServer(s, "no worker can reach the server")
		}
		return
	}
	s.cutOff = 0
	for _, worker := range cut {
		d.endSession(worker, fmt.Sprintf("it cannot reach %s, which others can", s.session.node), false)
	}
}

// stall counts the beats for which a peer's number of acknowledgements has not changed.
type stall struct {
	acknowledged uint64
	beats        int
}

func (s *server) countStalls(awaited map[uint64]uint64) {
	before := s.stalls
	s.stalls = map[uint64]stall{}
	for peer, acknowledged := range awaited {
		next := stall{acknowledged: acknowledged}
		if was, ok := before[peer]; ok && was.acknowledged == acknowledged {
			next.beats = was.beats + 1
		}
		s.stalls[peer] = next
	}
}

// judgeStalls loses one of two servers if the forwards from one to the other have stalled for too long.
// The receiver is lost, unless the sender is the better choice: the job must be able to go on without the
// sender, and either the job needs the receiver or the sender is part of more stalls.
func (d *Detector) judgeStalls() {
	var sender, receiver *server
	involved := map[*server]int{}
	for _, s := range d.servers {
		if s.lost || len(s.stalls) == 0 {
			continue
		}
		for _, id := range slices.Sorted(maps.Keys(s.stalls)) {
			if s.stalls[id].beats <= stalledAfter {
				continue
			}
			place := slices.IndexFunc(d.servers, func(peer *server) bool { return peer.id == id && !peer.lost })
			if place < 0 {
				continue
			}
			peer := d.servers[place]
			involved[s]++
			involved[peer]++
			if s.stalls[id].beats > stalledAtMost {
				sender, receiver = s, peer
			}
		}
	}
	if sender == nil {
		return
	}
	victim, other := receiver, sender
	if d.dispensable(sender) && (!d.dispensable(receiver) || involved[sender] > involved[receiver]) {
		victim, other = sender, receiver
	}
	d.loseServer(victim, "the server is lost: nothing gets through between it and ps "+other.addr)
}
