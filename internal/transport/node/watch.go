package node

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/wait"
)

// awaitSilence reports true once the coordinator has left a health check unanswered for the timeout, and false when ctx ends.
// It stands in for gRPC's keepalive, which is fixed before the coordinator's welcome has given cluster.lost_after.
func awaitSilence(ctx context.Context, conn *grpc.ClientConn, every, timeout time.Duration) bool {
	health := healthpb.NewHealthClient(conn)
	for wait.For(ctx, every) == nil {
		checking, cancel := context.WithTimeout(ctx, timeout)
		_, err := health.Check(checking, &healthpb.HealthCheckRequest{})
		cancel()
		if status.Code(err) == codes.DeadlineExceeded {
			return true
		}
	}
	return false
}
