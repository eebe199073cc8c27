package shard

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// partition is one slice of every variable, with the ledger of the pushes that it has applied. The two are locked and
// checkpointed together, which is what makes a push count once.
type partition struct {
	// The shares map changes only under the shard's write lock. The shares in it change under mu.
	shares map[uint64]variable.Share
	// The next fields change only under the shard's write lock. follows is set if another server is the primary, and
	// sealed if the partition takes no more requests. since is the map version in which the primary last changed.
	follows, sealed bool
	since           uint64
	followers       []*Outbox
	backlogLimit    int

	mu     sync.Mutex
	ledger ledger.Ledger
	// held is the pushes of each stream's open round. They enter the ledger
	// with the commit, so a snapshot always shows the state between two rounds.
	held map[ledger.Stream]map[ledger.Name][]frame.Share
	// backlog has the writes that a copy which follows has yet to apply, and overdue is set while it is over its limit.
	backlog []byte
	overdue atomic.Bool

	stored stored
	// published is nil unless this copy has been cut for a version.
	published *published
	// publishers counts the requests for versions that are reading this copy.
	publishers atomic.Int32
}

func newPartition() *partition {
	return &partition{shares: map[uint64]variable.Share{}, held: map[ledger.Stream]map[ledger.Name][]frame.Share{}}
}

// serve runs this partition's ops, writes first, and returns the unused rest of out. In sync mode it refuses ops of a
// round that is not open yet. Of a round that is already committed, it skips writes and refuses reads.
func (p *partition) serve(h *frame.Header, ops []frame.Share, out []byte) ([]byte, *fault.Error) {
	writes := 0
	for writes < len(ops) && ops[writes].Kind.Writes() {
		writes++
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	open := p.ledger.Round(h.Stream) + 1
	if h.Round > open {
		return nil, errNotOpen(h.Round)
	}
	current := h.Round == 0 || h.Round == open
	if writes > 0 && current {
		p.applyOnce(h, ops[:writes])
	}
	for i := writes; i < len(ops); i++ {
		if !current {
			return nil, errNotOpen(h.Round)
		}
		if err := p.shares[ops[i].Variable].Read(&ops[i], out[:ops[i].Wanted]); err != nil {
			return nil, fault.From(err, fault.Node{})
		}
		out = out[ops[i].Wanted:]
	}
	return out, nil
}

// applyOnce applies a push and forwards it to the other copies, or skips it if it is a repeat.
// A push is repeated when a client resends it or its closure runs again. It has the same name each time,
// and is acknowledged each time. The caller holds mu.
func (p *partition) applyOnce(h *frame.Header, push []frame.Share) {
	if h.Round > 0 {
		// In sync mode the push waits for its round's commit, which enters it in the ledger.
		if p.hold(h.Name(), push) {
			p.forward(h, push)
		}
		return
	}
	if isNew := p.ledger.Add(h.Name()); !isNew {
		return
	}
	p.write(push, h.Rate)
	p.forward(h, push)
}

func errNotOpen(round uint32) *fault.Error {
	return fault.New(codes.Aborted, "round %d is not the open one", round)
}

func (p *partition) write(ops []frame.Share, rate float32) {
	for i := range ops {
		p.shares[ops[i].Variable].Write(&ops[i], rate)
	}
}

// forward queues a push for the other copies. The caller holds mu, so every copy gets the pushes in the same order.
func (p *partition) forward(h *frame.Header, ops []frame.Share) {
	for _, follower := range p.followers {
		follower.addPush(h, ops)
	}
}

// hold keeps a push for its round's commit, and reports whether it is new.
func (p *partition) hold(name ledger.Name, ops []frame.Share) bool {
	round := p.held[name.Stream]
	if round == nil {
		round = map[ledger.Name][]frame.Share{}
		p.held[name.Stream] = round
	}
	if round[name] != nil {
		return false
	}
	kept := make([]frame.Share, len(ops))
	for i, op := range ops {
		values := compute.Bytes(make([]uint64, frame.Padded(len(op.Values))/8))
		kept[i] = frame.Share{Op: op.Op, IDs: slices.Clone(op.IDs), Values: values[:copy(values, op.Values)]}
	}
	round[name] = kept
	return true
}

func inOrder(round map[ledger.Name][]frame.Share) []ledger.Name {
	return slices.SortedFunc(maps.Keys(round), func(a, b ledger.Name) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Push, b.Push))
	})
}

// commit sums a round's pushes in the order of their names, and applies each variable's sum once.
// It reports false if the round before has not been committed.
func (p *partition) commit(stream ledger.Stream, commit *pb.Commit) bool {
	if open := p.ledger.Round(stream) + 1; commit.GetRound() != open {
		return commit.GetRound() < open
	}
	round := p.held[stream]
	delete(p.held, stream)
	byVariable := map[uint64][]frame.Share{}
	for _, name := range inOrder(round) {
		for _, op := range round[name] {
			byVariable[op.Variable] = append(byVariable[op.Variable], op)
		}
	}
	for id, pushes := range byVariable {
		if share := p.shares[id]; share != nil {
			sum := share.Sum(pushes)
			share.Write(&sum, commit.Rate)
		}
	}
	p.ledger.Commit(stream, commit)
	return true
}
