package sim

import (
	"context"
	"errors"
	"slices"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
)

// enrolled is an entry of a coordinator's roster.
type enrolled struct {
	placement.Server
	*watched
	address *address
	ping    client.Health
}

// view is what a coordinator tells its workers of the servers.
type view struct {
	number int
	placed *pb.Map
	lost   []*fault.Error
	fatal  *fault.Error
}

// enrolAll lets in every server that is awake and has no place.
func (c *coordinator) enrolAll() {
	for _, a := range c.world.addresses {
		if a.awake() && !slices.ContainsFunc(c.roster, func(e *enrolled) bool { return e.ID == a.id && e.Lost == nil }) {
			e := &enrolled{watched: c.watch(a.process, pb.RoleServer), address: a, ping: client.Health{Place: len(c.roster)}}
			e.Server = placement.Server{ID: a.id, Waiting: c.manager != nil}
			c.liveness.Enrol(c.time(), e.id, e.ID, e.Waiting)
			c.roster, c.mapStale = append(c.roster, e), true
		}
	}
}

// Roster implements recovery.Servers.
func (c *coordinator) Roster() (servers []placement.Server) {
	for _, e := range c.roster {
		servers = append(servers, e.Server)
	}
	return servers
}

// Each implements recovery.Servers.
func (c *coordinator) Each(_ context.Context, requests recovery.Requests) []*pb.ControlReply {
	return c.each(requests, func() bool { return false })
}

// UntilLoss implements recovery.Servers.
func (c *coordinator) UntilLoss(_ context.Context, requests recovery.Requests) []*pb.ControlReply {
	losses := c.losses
	return c.each(requests, func() bool { return c.losses != losses || c.manager.NeedsHeal() })
}

func (c *coordinator) each(requests recovery.Requests, giveUp func() bool) []*pb.ControlReply {
	roster, replies, over := c.roster, make([]*pb.ControlReply, len(c.roster)), false
	defer func() { over = true }()
	for place, e := range roster {
		r := requests(place)
		if r == nil {
			replies[place] = new(pb.ControlReply)
			continue
		}
		r.Server, r.Generation = e.ID, c.generation
		wanted := func() bool { return !over && e.Lost == nil }
		serve := func(s *server, answer func(*pb.ControlReply)) { s.control(r, answer) }
		send := func() handler[*pb.ControlReply] { return serve }
		call(c.world, c.process, e.address, wanted, send, func(reply *pb.ControlReply) {
			if err := shardtest.FirstFailure([]*pb.ControlReply{reply}); errors.Is(err, fault.ErrUnavailable) {
				e.ping.Replaced = errSilent
				c.carryOut(c.liveness.Check(c.time(), c.pings()))
			} else {
				replies[place] = reply
			}
		})
	}
	c.wait(func() bool {
		for place, e := range roster {
			if replies[place] == nil && e.Lost != nil {
				replies[place] = &pb.ControlReply{Failure: fault.Encode(e.Lost)}
			}
		}
		return giveUp() || !slices.Contains(replies, nil)
	})
	if giveUp() {
		return nil
	}
	return replies
}

func (c *coordinator) loseServer(e *enrolled) {
	if e.Lost != nil {
		return
	}
	c.world.tell(c.process, "loses server-%d", e.ID-1)
	e.Lost, c.mapStale = errSilent, true
	c.liveness.Remove(e.ping.Place)
	c.losses++
	c.announce()
}

// announce ends the processes of servers that have handed over, and tells the workers what has changed.
func (c *coordinator) announce() {
	c.view.number++
	c.view.lost = nil
	for place, e := range c.roster {
		if c.manager != nil && e.Leaving && e.Lost == nil && !placement.IsMember(c.view.placed, place) {
			e.Lost = errSilent
			c.liveness.Remove(place)
			c.world.supervisor.after(c.world.delay(), func() { c.world.removeServer(e.address) })
		}
		c.view.lost = append(c.view.lost, e.Lost)
	}
	for _, s := range c.sessions {
		s.Wake()
	}
}

func (c *coordinator) keepPlaced() {
	for c.view.fatal == nil {
		c.wait(func() bool { return c.mapStale })
		c.mapStale = false
		stepped, err := c.manager.Rebalance(ctx)
		c.mapStale = c.mapStale || stepped
		c.noteLoss(err)
		if fault.HasReason(err, fault.Fenced) {
			c.quit(err)
		}
		c.expect(err)
	}
}

func (c *coordinator) noteLoss(err error) {
	if errors.Is(err, fault.ErrUnavailable) && c.view.fatal == nil {
		c.view.fatal = fault.From(err, fault.Node{})
		c.sched.LoseServer(c.view.fatal)
		c.announce()
	}
}
