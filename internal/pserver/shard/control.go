package shard

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// lane runs requests one at a time. It keeps the latest, so that a repeat gets the same reply.
type lane struct {
	mu                 sync.Mutex
	generation, serial uint64
	reply              *pb.ControlReply
}

// Control answers a control request. Failures travel in the reply.
func (s *Shard) Control(ctx context.Context, request *pb.ControlRequest) *pb.ControlReply {
	if err := s.checkIdentity(request.Server); err != nil {
		return failed(err)
	}
	switch request.Op.(type) {
	case nil:
		// A ping takes no lock: a server that is busy is still alive.
		return &pb.ControlReply{Traffic: s.traffic.Load(), Awaited: s.awaited()}
	case *pb.ControlRequest_Probe:
		return failed(s.probe(ctx, request.GetProbe()))
	case *pb.ControlRequest_Restore, *pb.ControlRequest_Configure, *pb.ControlRequest_Snapshot, *pb.ControlRequest_Save:
		return s.inOrder(ctx, &s.procedures, request)
	case *pb.ControlRequest_Publish:
		switch request.GetPublish().GetKind() {
		case pb.Publish_BEGIN, pb.Publish_CHANGES:
			return s.inOrder(ctx, &s.cuts, request)
		case pb.Publish_COPY:
			return s.inOrder(ctx, &s.copies, request)
		}
	}
	return s.control(ctx, request)
}

func failed(err *fault.Error) *pb.ControlReply { return &pb.ControlReply{Failure: fault.Encode(err)} }

// inOrder runs a request that has a serial number. A repeat gets the first reply again, and a late request is refused.
func (s *Shard) inOrder(ctx context.Context, last *lane, request *pb.ControlRequest) *pb.ControlReply {
	last.mu.Lock()
	defer last.mu.Unlock()
	if err := s.reading(request, func() {}); err != nil {
		return failed(err)
	}
	if last.generation != request.Generation || last.serial < request.Serial {
		// The work goes on if the connection breaks, since the caller's retry will get this reply.
		last.generation, last.serial = request.Generation, request.Serial
		last.reply = s.control(context.WithoutCancel(ctx), request)
	}
	if request.Serial < last.serial {
		return failed(fault.New(codes.Aborted, "a later request has overtaken this one"))
	}
	return last.reply
}

func (s *Shard) control(ctx context.Context, request *pb.ControlRequest) *pb.ControlReply {
	reply := &pb.ControlReply{}
	var err *fault.Error
	switch op := request.Op.(type) {
	case *pb.ControlRequest_Install:
		s.install(request.Generation, op.Install.GetFolder())
		err = s.reading(request, func() { reply.Summary = s.summary() })
	case *pb.ControlRequest_Survey:
		err = s.reading(request, func() { reply.Summary = s.summary() })
	case *pb.ControlRequest_Restore:
		err = s.restore(ctx, request, op.Restore)
	case *pb.ControlRequest_Configure:
		err = s.changing(request, func() *fault.Error { return s.setCatalog(request, op.Configure) })
	case *pb.ControlRequest_Tidy:
		err = s.tidy(request, op.Tidy)
	case *pb.ControlRequest_Commit:
		err = s.commit(request, op.Commit)
	case *pb.ControlRequest_Snapshot:
		reply.Sections, err = s.snapshot(ctx, request, op.Snapshot)
	case *pb.ControlRequest_Save:
		err = s.save(request, op.Save.GetGroup())
	case *pb.ControlRequest_Place:
		err = s.changing(request, func() *fault.Error { return s.applyMap(op.Place) })
	case *pb.ControlRequest_Abort:
		err = s.writing(request, s.abort)
	case *pb.ControlRequest_HandOver:
		err = s.changing(request, func() *fault.Error { return s.handOver(cmp.Or(op.HandOver, &pb.HandOver{})) })
	case *pb.ControlRequest_Room:
		err = s.room(request, int(op.Room.GetBytes()))
	case *pb.ControlRequest_Scan:
		reply.Page, err = s.scan(request, op.Scan)
	case *pb.ControlRequest_WriteShard:
		reply.Shard, err = s.writeShard(ctx, request, op.WriteShard)
	case *pb.ControlRequest_Publish:
		reply.Published, err = s.publish(ctx, request, cmp.Or(op.Publish, &pb.Publish{}))
	}
	// The era is read last, so that it covers everything that a snapshot copied.
	reply.Era, reply.Failure = s.era.Load(), fault.Encode(err)
	return reply
}

// reading runs f under the read lock, if the request's generation is the current one.
func (s *Shard) reading(request *pb.ControlRequest, f func()) *fault.Error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.inGeneration(request, f)
}

// writing runs f under the write lock, if the request's generation is the current one.
func (s *Shard) writing(request *pb.ControlRequest, f func()) *fault.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inGeneration(request, f)
}

// changing is like writing, for a change that can itself be refused.
func (s *Shard) changing(request *pb.ControlRequest, change func() *fault.Error) (refused *fault.Error) {
	if err := s.writing(request, func() { refused = change() }); err != nil {
		return err
	}
	return refused
}

func (s *Shard) inGeneration(request *pb.ControlRequest, f func()) *fault.Error {
	err := s.checkGeneration(request.Generation)
	if err == nil {
		f()
	}
	return err
}

func (s *Shard) install(generation uint64, folder string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if generation > s.generation {
		s.generation, s.revoked = generation, nil
		s.forgetQueues()
	}
	if generation == s.generation && folder != "" && folder != s.space.Folder {
		s.space = spool.NewSpace(s.Guard, folder)
	}
}

// forgetQueues keeps the ledgers from growing with each restart. The caller holds the write lock.
func (s *Shard) forgetQueues() {
	s.each(func(_ int, p *partition) { p.ledger.ForgetQueues(s.generation) })
}

func (s *Shard) summary() *pb.Summary {
	summary := &pb.Summary{Lineage: s.lineage, Catalog: s.catalog, CatalogGeneration: s.catalogGeneration, CatalogSerial: s.catalogSerial}
	var ledgers [][]*pb.Stream
	s.each(func(number int, p *partition) {
		summary.Partitions = append(summary.Partitions, uint32(number))
		summary.PartitionBytes = max(summary.PartitionBytes, uint64(p.size()))
		ledgers = append(ledgers, p.ledger.Export())
	})
	if a := s.arrived.Load(); a != nil {
		summary.Partitions = append(summary.Partitions, uint32(a.number))
	}

	summary.Streams = ledger.Progress(ledgers)
	return summary
}

func (s *Shard) tidy(request *pb.ControlRequest, tidy *pb.Tidy) *fault.Error {
	if len(tidy.GetRevoked()) > 0 {
		if err := s.writing(request, func() { s.revoked.Merge(tidy.Revoked) }); err != nil {
			return err
		}
	}
	return s.reading(request, func() {
		s.eachAsItIs(func(_ int, p *partition) {
			for _, stream := range tidy.GetFinished() {
				if s.groups[stream.Group] {
					p.ledger.Trim(ledger.StreamOf(stream), stream.Finished)
				}
			}
		})
	})
}

func (s *Shard) commit(request *pb.ControlRequest, stream *pb.Stream) *fault.Error {
	inTurn := true
	var refusal *fault.Error
	err := s.reading(request, func() {
		if !s.groups[stream.GetGroup()] {
			return
		}
		s.each(func(_ int, p *partition) {
			if refusal == nil {
				refusal = s.space.Borrow(p.commitBytes(ledger.StreamOf(stream)), "a round's pushes cannot be applied")
			}
			if refusal == nil {
				inTurn = p.commit(ledger.StreamOf(stream), stream.GetCommit()) && inTurn
			}
		})
	})
	if !inTurn {
		err = fault.New(codes.FailedPrecondition, "round %d cannot be committed before the one that it follows", stream.Commit.Round)
	}
	return cmp.Or(err, refusal)
}

// setCatalog creates the variables that are new, and frees all that the catalog no longer lists.
func (c *contents) setCatalog(request *pb.ControlRequest, catalog *pb.Catalog) *fault.Error {
	rules := map[uint64]*variable.Rule{}
	var added []*variable.Rule
	for _, v := range catalog.GetVariables() {
		rule := c.rules[v.Id]
		if rule == nil {
			if err := variable.Check(v, len(c.partitions)); err != nil || c.job == nil {
				return fault.New(codes.InvalidArgument, "variable %q cannot be created: %v", v.Name, err)
			}
			rule = variable.NewRule(v, c.job)
			added = append(added, rule)
		}
		for _, each := range rule.WithParts() {
			rules[each.Id] = each
		}
	}
	shares, err := c.newShares(added)
	if err != nil {
		return err
	}
	c.catalog, c.rules, c.groups = catalog, rules, map[uint64]bool{0: true}
	c.catalogGeneration, c.catalogSerial = request.Generation, request.Serial
	for _, group := range catalog.GetGroups() {
		c.groups[group.Id] = true
	}
	c.each(func(number int, p *partition) {
		maps.DeleteFunc(p.shares, func(id uint64, _ variable.Share) bool { return rules[id] == nil })
		maps.DeleteFunc(p.held, func(s ledger.Stream, _ map[ledger.Name][]frame.Share) bool { return !c.groups[s.Group] })
		p.ledger.KeepGroups(func(group uint64) bool { return c.groups[group] })
		maps.Copy(p.shares, shares[number])
	})
	return nil
}

func (s *Shard) save(request *pb.ControlRequest, group uint64) *fault.Error {
	var failure error
	err := s.reading(request, func() {
		s.each(func(_ int, p *partition) {
			for id, share := range p.shares {
				if failure == nil && s.rules[id].Group == group {
					failure = share.Save(s.space)
				}
			}
		})
	})
	if failure != nil {
		return fault.From(failure, fault.Node{})
	}
	return err
}

func (s *Shard) scan(request *pb.ControlRequest, scan *pb.Scan) (*pb.Page, *fault.Error) {
	page, found, current := &pb.Page{}, false, false
	var unread error
	err := s.reading(request, func() {
		current = scan.GetMap() == s.placed.GetVersion()
		found = s.rules[scan.GetVariable()].IsTable()
		s.each(func(number int, p *partition) {
			switch table := variable.TableOf(p.shares[scan.GetVariable()]); {
			case table == nil, p.follows:
			case scan.Count:
				page.Count += uint64(table.Len(scan.Saved))
			case number == int(scan.Partition):
				page, unread = table.Scan(scan.Saved, scan.From)
			}
		})
	})
	if err == nil && !current {
		err = errMoved("the map has changed")
	} else if err == nil && !found {
		err = errNoVariable()
	} else if unread != nil {
		err = fault.From(unread, fault.Node{})
	}
	return page, err
}
