package launch

import (
	"cmp"
	"context"
	"runtime"

	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver"
	"github.com/muster/muster/internal/transport/node"
)

// follow plays a worker or a server.
func (p *process) follow(ctx context.Context) error {
	c := p.config
	common := node.Config{
		Network: p.network, Join: c.Join, Listen: c.Listen, HTTP: p.httpAddr, Labels: c.NodeLabels,
		LostAfter: c.Cluster.LostAfter, JoinTimeout: c.Cluster.JoinTimeout, Level: p.level,
	}
	if p.parent != nil {
		common.Joined = func() { p.parent.send(report{Joined: true}) }
	}
	if c.Role == pb.RoleServer {
		return pserver.Run(ctx, pserver.Config{Config: common, Grace: c.Cluster.Grace})
	}
	slots := cmp.Or(c.Cluster.Slots, runtime.GOMAXPROCS(0))
	return executor.Run(ctx, executor.Config{Config: common, Slots: slots, CacheBytes: c.Cluster.CacheBytes})
}
