package server

import (
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/frame"
	"github.com/muster/muster/internal/shard"
)

// serve refuses a push that would add rows while memory is short, and leaves the rest to the shard.
func (s *server) serve(request *frame.Request, out []byte, debt *shard.Debt) *fault.Error {
	if limit := s.memory.Reached(); limit != nil {
		if table := s.shard.Grows(request); table != "" {
			return fault.Because(fault.OutOfMemory, codes.ResourceExhausted,
				"table %q cannot take more rows: %v. Add servers or memory, or bound the table's size", table, limit)
		}
	}
	return s.shard.Serve(request, out, debt)
}
