package pserver

import (
	"fmt"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pserver/shard"
)

// serve refuses a push that there is no memory for, and leaves the rest to the shard.
func (s *server) serve(request *frame.Request, out []byte, pending *shard.PendingAcks) *fault.Error {
	space := spool.Space{Guard: s.memory}
	if !s.memory.Claim(s.shard.MostGrowth(request)) {
		if table := s.shard.Grows(request); table != "" {
			if refusal := space.Grow(0, fmt.Sprintf("table %q cannot take more rows", table)); refusal != nil {
				return refusal
			}
		}
	}
	if request.Round > 0 {
		if refusal := space.Borrow(int(request.Bytes), "a round's pushes cannot be held, and a shorter round has fewer"); refusal != nil {
			return refusal
		}
	}
	return s.shard.Serve(request, out, pending)
}
