package soak

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

func TestZipfKeysLoadTheServersEvenlyAndTheStatusShowsIt(t *testing.T) {
	const servers, batch, width = 8, 4096, 16
	batches := testkit.Size(64, 12)
	// Ids that are ranks defeat sharding by range, and those with a stride defeat sharding by remainder.
	for name, stride := range map[string]uint64{"ranks": 1, "strided": 1 << 16} {
		t.Run(name, func(t *testing.T) {
			config := jobtest.Config(t, 2, servers)
			jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
				table := testkit.Must(c.Table(ctx, "items", width, ps.Adagrad(0.1)))
				step := jobtest.Calls(func(ctx context.Context, piece int) (distinct int, err error) {
					zipf, ids := rand.NewZipf(rand.New(rand.NewPCG(1, uint64(piece))), 1.2, 1, 1e6), make([]uint64, batch)
					for i := range ids {
						ids[i] = zipf.Uint64() * stride
					}
					rows, err := table.Pull(ctx, ids)
					if err == nil {
						err = table.Push(ctx, ids, rows)
					}
					slices.Sort(ids)
					return len(slices.Compact(ids)), err
				})
				var moved uint64
				jobtest.Check(coordinator.RunPass(ctx, c, coordinator.Pass{Name: "skewed", Pieces: batches}, jobtest.Inline, step,
					func(_, distinct int) { moved += uint64(distinct) * 2 * (8 + 4*width) }))
				traffic, sum := trafficOf(status(t, config, "the status shows the traffic", func(s job.Status) bool {
					_, sum := trafficOf(s)
					return sum >= moved
				}))
				ratio := float64(slices.Max(traffic)) * servers / float64(sum)
				t.Logf("the busiest server has %.3f times the mean of %v", ratio, traffic)
				if len(traffic) != servers || ratio > 1.2 {
					t.Error("the load is uneven")
				}
			})
		})
	}
}

func trafficOf(s job.Status) (byServer []uint64, sum uint64) {
	for _, node := range s.Nodes {
		if node.Role == pb.RoleServer {
			byServer, sum = append(byServer, node.Traffic), sum+node.Traffic
		}
	}
	return byServer, sum
}
