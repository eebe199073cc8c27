package shard

import (
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// Shard is one server's partitions.
type Shard struct {
	// Guard, if set before the first request, is asked before memory is taken.
	Guard spool.Guard

	id      uint64
	open    func(location string) storage.Store
	traffic atomic.Uint64
	// era is the latest era in which a closure scheduled by hand has pushed.
	era atomic.Uint64
	// outboxes changes under the write lock.
	outboxes atomic.Pointer[[]*Outbox]

	// exporting holds a token for each file of a table's rows that is being written.
	exporting chan struct{}

	// Control requests that carry a serial number go down one of these lanes, so that none waits for work of another kind.
	procedures, cuts, copies lane

	// mu is held for reading throughout a pull or push. So once a generation
	// is installed or a ticket revoked, nothing older is still being applied.
	mu         sync.RWMutex
	generation uint64
	revoked    ledger.Ranges
	*contents
	// abortedMap is the version of the map under which the last abort came. It is guarded by mu.
	abortedMap uint64
}

// contents is what a restore replaces.
type contents struct {
	lineage uint64
	job     *pb.Job
	space   spool.Space
	catalog *pb.Catalog
	// These are the generation and serial number of the request that set the catalog.
	catalogGeneration, catalogSerial uint64
	groups                           map[uint64]bool
	rules                            map[uint64]*variable.Rule
	// partitions is nil where this server has no copy.
	partitions []*partition

	placed  *pb.Map
	self    *pb.Map_Server
	inboxes map[peerKey]*inbox
	arrived atomic.Pointer[arrival]
}

// New returns an empty shard. Requests must carry its id, which distinguishes it from an earlier server at the same address.
func New(id uint64, open func(location string) storage.Store) *Shard {
	return &Shard{id: id, open: open, exporting: make(chan struct{}, variable.ShardsAtOnce), contents: &contents{}}
}

func (s *Shard) checkIdentity(server uint64) *fault.Error {
	if server != s.id {
		return fault.New(codes.Unavailable, "the server was restarted, and its parameters are gone")
	}
	return nil
}

func (s *Shard) checkGeneration(generation uint64) *fault.Error {
	if generation == s.generation {
		return nil
	}
	e := fault.New(codes.FailedPrecondition, "the request is of generation %d, and the server is at %d", generation, s.generation)
	if generation < s.generation {
		e.Reason = fault.Fenced
	}
	return e
}

// Serve applies a request's push and then reads into out, which has request.Wanted bytes. If the request is not
// admitted, none of its push is applied.
//
// The reply must not be sent until the acknowledgements added to pending have arrived. That holds for a repeated push
// too, because the other copies may not have the original yet.
func (s *Shard) Serve(request *frame.Request, out []byte, pending *PendingAcks) *fault.Error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if err := s.admit(request); err != nil {
		return err
	}
	s.traffic.Add(uint64(request.Bytes) + uint64(len(out)))
	for shares := request.Shares; len(shares) > 0; {
		n := 1
		for n < len(shares) && shares[n].Partition == shares[0].Partition {
			n++
		}
		p := s.partitions[shares[0].Partition]
		if shares[0].Kind.Writes() {
			s.noteEra(request.Era)
		}
		var err *fault.Error
		if out, err = p.serve(&request.Header, shares[:n], out); err != nil {
			return err
		}
		for _, follower := range p.followers {
			if shares[0].Kind.Writes() {
				pending.include(follower)
			}
		}
		shares = shares[n:]
	}
	return nil
}

func (s *Shard) noteEra(era uint64) {
	for seen := s.era.Load(); era > seen && !s.era.CompareAndSwap(seen, era); {
		seen = s.era.Load()
	}
}

// admit checks a whole request before any of it is applied. It refuses a request that is stale, misrouted or malformed.
func (s *Shard) admit(request *frame.Request) *fault.Error {
	if err := s.checkIdentity(request.Server); err != nil {
		return err
	}
	if err := s.checkGeneration(request.Generation); err != nil {
		return err
	}
	switch {
	case s.revoked.Has(request.Session):
		return fault.New(codes.Aborted, "this worker was declared lost")
	case s.revoked.Has(request.Ticket):
		return fault.New(codes.Canceled, "this closure was cancelled")
	case !s.groups[request.Stream.Group]:
		return fault.New(codes.Aborted, "this closure's group has ended")
	}
	var before frame.Op
	for i := range request.Shares {
		op := &request.Shares[i].Op
		p, err := s.partition(uint32(op.Partition))
		if err != nil {
			return err
		}
		switch share := p.shares[op.Variable]; {
		case p.sealed || request.Map < p.since:
			return errMoved("partition %d has changed hands", op.Partition)
		case share == nil:
			return errNoVariable()
		case !share.Fits(op), op.Partition < before.Partition,
			i > 0 && op.Partition == before.Partition && op.Kind.Writes() && !before.Kind.Writes():
			return fault.New(codes.InvalidArgument, "a request does not fit variable %q", s.rules[op.Variable].Name)
		case request.Round > 0 && (op.Kind > frame.Set || op.Kind == frame.Set && s.rules[op.Variable].IsTable()):
			name := s.rules[op.Variable].Name
			return fault.New(codes.InvalidArgument, "variable %q cannot be set within a round, whose pushes are summed", name)
		}
		before = *op
	}
	return nil
}

func errNoVariable() *fault.Error {
	return fault.New(codes.NotFound, "the variable does not exist: its group has ended, or its handle is from another job")
}

// partition returns a partition of which this server is the primary.
func (c *contents) partition(number uint32) (*partition, *fault.Error) {
	if int(number) >= len(c.partitions) || c.partitions[number] == nil || c.partitions[number].follows {
		return nil, errMoved("partition %d is not on this server", number)
	}
	return c.partitions[number], nil
}

// each visits the partitions, with each one's lock held and its backlog applied.
func (c *contents) each(visit func(number int, p *partition)) {
	c.eachAsItIs(func(number int, p *partition) {
		p.catchUp()
		visit(number, p)
	})
}

// eachAsItIs is like each, for a visit that touches no rows.
func (c *contents) eachAsItIs(visit func(number int, p *partition)) {
	for number, p := range c.partitions {
		if p != nil {
			p.mu.Lock()
			visit(number, p)
			p.mu.Unlock()
		}
	}
}
