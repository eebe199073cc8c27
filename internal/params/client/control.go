package client

import (
	"context"
	"sync"

	"github.com/cenkalti/backoff/v4"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

// Each sends the server at each place its request, unless that is nil, and
// waits for them all. Every place gets a reply, which holds any failure.
func (c *Cluster) Each(ctx context.Context, requests func(place int) *pb.ControlRequest) []*pb.ControlReply {
	links := c.all()
	replies := make([]*pb.ControlReply, len(links))
	var sending sync.WaitGroup
	for place, l := range links {
		request := requests(place)
		replies[place] = new(pb.ControlReply)
		if request == nil || l == nil {
			continue
		}
		send := func() {
			if reply, err := c.control(ctx, l, request); err != nil {
				replies[place].Failure = fault.Encode(err)
			} else {
				replies[place] = reply
			}
		}
		if place < len(links)-1 {
			sending.Go(send)
		} else {
			send()
		}
	}
	sending.Wait()
	return replies
}

// control retries until the server answers, is lost, or ctx ends.
func (c *Cluster) control(ctx context.Context, l *link, request *pb.ControlRequest) (*pb.ControlReply, *fault.Error) {
	request.Server, request.Generation = l.id, c.generation
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	var pace backoff.BackOff
	for l.ctx.Err() == nil {
		reply, err := l.api.Control(ctx, request)
		refusal := l.decode(reply.GetFailure())
		if code := status.Code(err); code == codes.ResourceExhausted || code == codes.Unimplemented {
			return nil, fault.From(err, l.node)
		}
		if err == nil && !fault.IsServerLost(refusal) {
			return reply, refusal
		}
		if pace == nil {
			pace = rpc.Pace(ctx, firstRetry, slowestRetry)
		}
		l.probe.Ring()
		if !rpc.Pause(ctx, pace) && l.ctx.Err() == nil {
			return nil, fault.From(ctx.Err(), fault.Node{})
		}
	}
	return nil, l.endCause()
}
