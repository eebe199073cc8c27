package coord

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
)

// Start waits for the servers and brings them to the job's state. It returns
// the outermost group, and a child of ctx with which the program can read variables.
func (c *Coordinator) Start(ctx context.Context) (context.Context, *Group, error) {
	if err := c.awaitServers(ctx); err != nil {
		return nil, nil, err
	}
	// Close must not wait for the end of an outage of the folder's store.
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	if err := c.checkFirstServers(starting); err != nil {
		return nil, nil, err
	}
	s, err := recovery.Recover(starting, recovery.Config{
		Life: c.ctx, Folder: c.config.Folder, Location: c.config.Location, Servers: roster{c}, Lock: semaphore.NewWeighted(1),
		Keep: c.config.Keep, Replicas: c.config.Replicas, Vet: c.checkNewcomers, Placed: c.announce, Stuck: c.stuck, Log: c.log,
	})
	if err != nil {
		return nil, nil, blameFolder(ctx, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping {
		return nil, nil, context.Canceled
	}
	c.manager, c.checkpoint = s, s.Origin.Checkpoint
	c.mark = 1 | s.Mark(func(stream ledger.Stream) bool { return stream.ID&passBit != 0 })
	c.publish(s.Map())
	c.running.Go(c.keepTidy)
	c.running.Go(c.keepCheckpointing)
	c.running.Go(c.keepPlaced)
	c.running.Go(c.keepSweeping)
	c.log.Info(cmp.Or(c.Resumed(), "the job starts"), zap.Uint64("generation", c.config.Folder.Generation))
	return context.WithValue(ctx, client.ScopeKey{}, &client.Scope{Cluster: c.cluster}), c.newGroup(0), nil
}

// awaitServers waits for servers, and begins the roster with them. If the last generation's servers hold every partition,
// it does not wait for the configured number. It gives those servers a moment to return before others take their place.
func (c *Coordinator) awaitServers(ctx context.Context) error {
	// This is only a hint, as older coordinators are not fenced yet. Recover reports a folder that cannot be read.
	left, _ := c.config.Folder.Inheritance(ctx)
	started := time.Now()
	waiting, cancel := context.WithTimeout(ctx, c.config.joinWait(left.GetMap() != nil))
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.stopping && ctx.Err() == nil {
		came, patience := c.candidates(), c.config.returnWait(c.absence)
		here, missing, enough := presence(left.GetMap(), came)
		if here > 0 && !enough && len(came) < here+missing {
			// The cluster has grown beyond the number asked for, and the rest of it may well be alive.
			patience = max(patience, 2*c.config.LostAfter)
		}
		patient := missing > 0 && !c.config.NewServers && time.Since(started) < patience
		if here > 0 && missing == 0 || !patient && (enough || len(came) >= c.config.Servers) {
			for _, m := range came {
				c.enrol(m)
			}
			return nil
		}
		if patient {
			returning, cancel := context.WithDeadline(ctx, started.Add(patience))
			_ = c.await(returning, &c.membership)
			cancel()
		} else if c.await(waiting, &c.membership) != nil && ctx.Err() == nil && !c.stopping {
			return fault.Because(fault.ServersMissing, codes.DeadlineExceeded,
				"%d of %d servers came within %v: check that they run with --join %s and can reach it, or raise --join-timeout",
				len(came), c.config.Servers, c.config.JoinTimeout, c.config.Listener.Addr())
		}
	}
	return cmp.Or(ctx.Err(), context.Canceled)
}

// presence counts a map's servers that have come and that have not, and reports whether the former hold every partition.
func presence(m *pb.Map, came []*member) (here, missing int, enough bool) {
	ids := map[uint64]bool{}
	for _, server := range came {
		ids[server.hello.Server] = true
	}
	for place, server := range m.GetServers() {
		if ids[server.Id] {
			here++
		} else if placement.IsMember(m, place) {
			missing++
		}
	}
	return here, missing, m != nil && placement.Orphan(m, func(place int) bool { return !ids[m.Servers[place].Id] }) < 0
}

// candidates lists the servers that could take part, in the order in which they came.
func (c *Coordinator) candidates() []*member {
	var found []*member
	for _, session := range slices.Sorted(maps.Keys(c.members)) {
		if m := c.members[session]; m.node.Role == pb.RoleServer {
			found = append(found, m)
		}
	}
	return found
}

// Resumed says what this generation resumed from. It returns "" for the first generation.
func (c *Coordinator) Resumed() string {
	switch origin := c.manager.Origin; {
	case c.config.Folder.Generation == 1:
		return ""
	case origin.Intact:
		return "resumed from the servers, with nothing rolled back"
	case origin.Checkpoint == "":
		return "there is no checkpoint yet, so the job starts again from its seed"
	case len(origin.Damage) > 0:
		return fmt.Sprintf("resumed from %s, as a newer checkpoint is damaged: %s", origin.Checkpoint, strings.Join(origin.Damage, "; "))
	default:
		return "resumed from " + origin.Checkpoint
	}
}
