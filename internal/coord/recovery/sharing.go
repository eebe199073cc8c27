package recovery

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

// Sharing finds servers whose checkpoint files would go anywhere but the coordinator's folder.
type Sharing struct {
	Folder   *records.Folder
	Location string
	// Send is Servers.Each or Servers.UntilLoss.
	Send func(context.Context, Requests) []*pb.ControlReply
}

// Check returns an error for each of the places whose server does not share the folder. It skips
// a server that is lost. If the coordinator cannot write there itself, it blames nobody and returns that error.
func (s Sharing) Check(ctx context.Context, places []int) (map[int]*fault.Error, error) {
	suspects, err := s.try(ctx, places)
	if len(suspects) == 0 || err != nil {
		return nil, err
	}
	if err := s.Folder.TryWriting(ctx); err != nil {
		return nil, err
	}
	// An outage may have ended just now.
	return s.try(ctx, slices.Collect(maps.Keys(suspects)))
}

// try has each server write a file, and looks for it. A copy of the folder would pass any test that only reads.
func (s Sharing) try(ctx context.Context, places []int) (map[int]*fault.Error, error) {
	files := map[int]string{}
	for _, place := range places {
		files[place] = records.NewProbe()
	}
	replies := s.Send(ctx, func(place int) *pb.ControlRequest {
		if files[place] == "" {
			return nil
		}
		probe := &pb.Probe{Folder: s.Location, Read: records.JobRecord, Write: files[place]}
		return &pb.ControlRequest{Op: &pb.ControlRequest_Probe{Probe: probe}}
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	} else if replies == nil {
		return nil, ErrInterrupted
	}
	apart := map[int]*fault.Error{}
	for _, place := range places {
		found, err := s.Folder.TakeProbe(ctx, files[place])
		switch refusal := fault.Decode(replies[place].GetFailure()); {
		case err != nil:
			return nil, err
		case refusal == nil && !found:
			apart[place] = fault.New(codes.FailedPrecondition, "what it writes there does not reach the coordinator")
		case refusal != nil && refusal.Code == codes.FailedPrecondition:
			apart[place] = refusal
		}
	}
	return apart, nil
}
