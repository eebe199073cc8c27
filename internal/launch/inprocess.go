package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/pb"
)

// inProcessLostAfter replaces the default, because a busy process can starve its own nodes.
const inProcessLostAfter = 30 * time.Second

// InProcess runs a job with all its nodes in this process, and returns its error. When ctx ends the job stops after a checkpoint.
func InProcess(ctx context.Context, config Config, program Program) (err error) {
	config.Role, config.Join = "", ""
	if err := config.Validate(); err != nil {
		return err
	}
	if config.Cluster.LostAfter == Defaults().Cluster.LostAfter {
		config.Cluster.LostAfter = inProcessLostAfter
	}
	p := newQuietProcess(config)
	p.hostsServers = true
	if err := p.secure(); err != nil {
		return err
	}
	if _, err := p.inventSecret(); err != nil {
		return err
	}
	cleanUp, err := p.makeFolder()
	if err != nil {
		return err
	}
	defer func() { cleanUp(err) }()
	listener, err := p.network.Listen(cmp.Or(config.Listen, loopback))
	if err != nil {
		return err
	}
	nodes, dismiss := context.WithCancel(context.Background())
	var following sync.WaitGroup
	defer following.Wait()
	defer dismiss()
	servers := slices.Repeat([]string{pb.RoleServer}, config.Cluster.Servers)
	workers := slices.Repeat([]string{pb.RoleWorker}, config.Cluster.Workers)
	for _, role := range slices.Concat(servers, workers) {
		follower := newQuietProcess(config)
		follower.network.Keys, follower.network.Advertise = p.network.Keys, ""
		follower.config.Role, follower.config.Join, follower.config.Listen = role, listener.Addr().String(), ""
		// The error is dropped because the coordinator notices a node that ends.
		following.Go(func() { _ = follower.follow(nodes) })
	}
	stop, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(stopped{syscall.SIGTERM}) })()
	err = p.leadOn(stop, nil, ports{nodes: listener}, program)
	if _, ok := errors.AsType[stopped](err); ok {
		return cmp.Or(ctx.Err(), context.Canceled)
	}
	return err
}

func newQuietProcess(config Config) *process {
	p := newProcess(config)
	p.parent, p.network.Sockets = nil, ""
	if config.Cluster.LogLevel != "debug" {
		p.log, p.network.Log = zap.NewNop(), zap.NewNop()
	}
	return p
}
