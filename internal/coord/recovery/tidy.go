package recovery

import (
	"context"
	"slices"
	"sync"

	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
)

// tidiness remembers past Tidies for new servers and for partitions that were in transit.
// It has its own mutex and does not use the manager's lock, so that a checkpoint does not delay a Tidy.
type tidiness struct {
	mu      sync.Mutex
	revoked ledger.Ranges
	// enlisting is the servers that get Tidies although they are not in the map yet.
	enlisting []int
	// recent is the latest Tidy's trims, and during a move all since then.
	recent []*pb.Stream
	moving bool
}

func tidyRequest(tidy *pb.Tidy) *pb.ControlRequest {
	return &pb.ControlRequest{Op: &pb.ControlRequest_Tidy{Tidy: tidy}}
}

// Tidy sends a Tidy to the servers. When it returns, every copy that could become a primary
// refuses the pushes that the Tidy revokes. Calls must not overlap.
func (s *Manager) Tidy(ctx context.Context, tidy *pb.Tidy) error {
	t := &s.tidiness
	t.mu.Lock()
	t.revoked.Merge(tidy.Revoked)
	if !t.moving {
		t.recent = nil
	}
	t.recent = append(t.recent, tidy.Finished...)
	m, enlisting := s.Map(), t.enlisting
	t.mu.Unlock()
	replies := s.Servers.Each(ctx, func(place int) *pb.ControlRequest {
		if !placement.IsMember(m, place) && !slices.Contains(enlisting, place) {
			return nil
		}
		return tidyRequest(tidy)
	})
	// A server that missed it could still forward such a push, until it is out of the map.
	if err := s.Heal(ctx); err != nil {
		return err
	}
	return s.refusal(replies)
}

// catchUp includes some servers in every later Tidy, and returns what they have missed.
func (t *tidiness) catchUp(places []int) *pb.Tidy {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enlisting = places
	return &pb.Tidy{Revoked: slices.Clone(t.revoked)}
}

// setMoving returns the trims that a partition in transit may have missed.
func (t *tidiness) setMoving(moving bool) *pb.Tidy {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moving = moving
	return &pb.Tidy{Finished: slices.Clone(t.recent)}
}
