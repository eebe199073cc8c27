package shard

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// peerKey identifies one membership of a server in the map. A process that is admitted again has a new incarnation.
type peerKey struct{ id, incarnation uint64 }

func peerKeyOf(server *pb.Map_Server) peerKey { return peerKey{server.Id, server.Incarnation} }

// applyMap installs a map, unless it is no newer than the current one. The caller holds the write lock.
func (s *Shard) applyMap(m *pb.Map) *fault.Error {
	if m.GetVersion() <= s.placed.GetVersion() {
		return nil
	}
	self := slices.IndexFunc(m.Servers, func(server *pb.Map_Server) bool { return server.Id == s.id })
	if self < 0 || len(m.Partitions) != len(s.partitions) {
		return fault.New(codes.InvalidArgument, "the map is not for this server")
	}
	arrived := s.arrived.Load()
	for number, place := range m.Partitions {
		if slices.ContainsFunc(place.Copies, func(i uint32) bool { return int(i) >= len(m.Servers) }) ||
			slices.Contains(place.Copies, uint32(self)) && s.partitions[number] == nil && arrived.of(number) == nil {
			return fault.New(codes.FailedPrecondition, "this server does not have partition %d as the map describes it", number)
		}
	}
	s.placed, s.self = m, m.Servers[self]
	s.arrived.Store(nil)
	s.keepPeers()
	for number, place := range m.Partitions {
		p := s.partitions[number]
		if !slices.Contains(place.Copies, uint32(self)) {
			s.partitions[number] = nil
			continue
		}
		if p == nil {
			p = arrived.of(number)
		}
		s.partitions[number] = p
		p.mu.Lock()
		p.catchUp()
		p.backlog, p.backlogLimit = nil, 0
		p.mu.Unlock()
		p.since = place.Since
		p.follows = place.Copies[0] != uint32(self)
		p.sealed, p.followers = false, nil
		p.stopPublishing()
		for _, follower := range place.Copies[1:] {
			if !p.follows {
				p.followers = append(p.followers, s.outboxTo(m.Servers[follower]))
			}
		}
	}
	s.limitBacklogs()
	return nil
}

// keepPeers keeps an inbox for each server in the map, and drops the inboxes and outboxes of all others.
func (s *Shard) keepPeers() {
	inboxes := map[peerKey]*inbox{}
	for _, server := range s.placed.Servers {
		key := peerKeyOf(server)
		inboxes[key] = cmp.Or(s.inboxes[key], &inbox{})
	}
	delete(inboxes, peerKey{})
	s.inboxes = inboxes
	s.closeOutboxes(false)
}

// closeOutboxes closes the outboxes of servers that have no inbox here. After a restore that is all of them.
func (s *Shard) closeOutboxes(failed bool) {
	var open []*Outbox
	for _, o := range s.Outboxes() {
		if s.inboxes[peerKeyOf(o.Peer)] != nil {
			o.setFailed(false)
			open = append(open, o)
		} else {
			o.close(failed)
		}
	}
	s.outboxes.Store(&open)
}

func (s *Shard) outboxTo(peer *pb.Map_Server) *Outbox {
	open := s.Outboxes()
	if i := slices.IndexFunc(open, func(o *Outbox) bool { return peerKeyOf(o.Peer) == peerKeyOf(peer) }); i >= 0 {
		return open[i]
	}
	open = append(slices.Clip(open), &Outbox{Peer: peer, from: s.self, Ready: make(chan struct{}, 1)})
	s.outboxes.Store(&open)
	return open[len(open)-1]
}

// abort fails every request that would have to wait for another server. The outboxes are still delivered, so that a
// later generation finds the copies identical.
func (s *Shard) abort() {
	s.abortedMap = s.placed.GetVersion()
	for _, o := range s.Outboxes() {
		o.setFailed(true)
	}
	s.each(func(_ int, p *partition) { p.sealed = p.sealed || len(p.followers) > 0 })
}

// led returns the partitions of which this server is the primary, with nil in place of the others.
func (c *contents) led() []*partition {
	led := slices.Clone(c.partitions)
	for number, p := range led {
		if p != nil && p.follows {
			led[number] = nil
		}
	}
	return led
}

// handOver starts to move a partition: it seals it, copies it to another server, or both. The next map completes the
// move or undoes it. The caller holds the write lock.
func (s *Shard) handOver(h *pb.HandOver) *fault.Error {
	if h.Map != s.placed.GetVersion() {
		return errMoved("the map has changed")
	}
	// A request that the abort has overtaken would open an outbox to a server that may be dead, and nothing would end the waits on it.
	if h.Map == s.abortedMap {
		return errMoved("the map was abandoned")
	}
	p, err := s.partition(h.Partition)
	if err != nil {
		return err
	}
	p.sealed = p.sealed || h.Seal
	if h.CopyTo == nil {
		return nil
	}
	if int(h.GetCopyTo()) >= len(s.placed.GetServers()) {
		return fault.New(codes.InvalidArgument, "the map has no server %d", h.GetCopyTo())
	}
	o := s.outboxTo(s.placed.Servers[h.GetCopyTo()])
	if slices.Contains(p.followers, o) {
		return nil
	}
	if err := s.sendWhole(p, h, o); err != nil {
		return fault.From(err, fault.Node{})
	}
	p.followers = append(p.followers, o)
	return nil
}

// sendWhole queues all that a partition holds. The pushes that follow it down the same outbox keep the copy current.
func (s *Shard) sendWhole(p *partition, h *pb.HandOver, o *Outbox) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	size := p.size()
	if refusal := s.space.Borrow(size, "a partition cannot be copied to another server"); refusal != nil {
		return refusal
	}
	body := spool.InMemory(make([]byte, size))
	head := p.encode(body, variable.Share.Export)
	if err := writeSection(partWriter{o, h}, &pb.Section{}, head, body); err != nil {
		return err
	}
	o.addPart(&pb.Forward_Part{Map: h.Map, Partition: h.Partition, Era: s.era.Load(), Last: true})
	for stream, round := range p.held {
		for _, name := range inOrder(round) {
			o.addPush(&frame.Header{Stream: stream, Seq: name.Seq, Push: name.Push, Round: p.ledger.Round(stream) + 1}, round[name])
		}
	}
	return nil
}

// partWriter queues bytes without copying them. That is safe only because sendWhole never reuses its buffer.
type partWriter struct {
	to *Outbox
	of *pb.HandOver
}

func (w partWriter) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, pb.ChunkBytes) {
		w.to.addPart(&pb.Forward_Part{Map: w.of.Map, Partition: w.of.Partition, Data: part})
	}
	return len(data), nil
}
