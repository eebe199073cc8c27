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

	"github.com/muster/muster/internal/coord/liveness"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
)

// Start waits for the servers and brings them to the job's state. It returns
// the outermost group, and a child of ctx with which the program can read variables.
func (h *Hub) Start(ctx context.Context) (context.Context, *Group, error) {
	if err := h.awaitServers(ctx); err != nil {
		return nil, nil, err
	}
	if err := h.checkFirstServers(ctx); err != nil {
		return nil, nil, err
	}
	s, err := recovery.Recover(ctx, recovery.Config{
		Folder: h.config.Folder.Until(h.ctx), Location: h.config.Location, Servers: roster{h}, Lock: semaphore.NewWeighted(1),
		Keep: h.config.Keep, Replicas: h.config.Replicas, Vet: h.checkNewcomers, Placed: h.announce, Stuck: h.stuck, Log: h.log,
	})
	if err != nil {
		return nil, nil, blameFolder(ctx, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopping {
		return nil, nil, context.Canceled
	}
	h.steward, h.checkpoint = s, s.Origin.Checkpoint
	h.mark = 1 | s.Mark(func(stream ledger.Stream) bool { return stream.ID&passBit != 0 })
	h.publish(s.Map())
	h.running.Go(h.keepTidy)
	h.running.Go(h.keepCheckpointing)
	h.running.Go(h.keepPlaced)
	h.log.Info(cmp.Or(h.Resumed(), "the job starts"), zap.Uint64("generation", h.config.Folder.Generation))
	return context.WithValue(ctx, client.ScopeKey{}, &client.Scope{Cluster: h.cluster}), h.newGroup(0), nil
}

// awaitServers waits for servers, and begins the roster with them. If the last generation's servers hold every partition,
// it does not wait for the configured number. It gives those servers a moment to return before others take their place.
func (h *Hub) awaitServers(ctx context.Context) error {
	// This is only a hint, as older coordinators are not fenced yet. Recover reports a folder that cannot be read.
	left, _ := h.config.Folder.Inheritance(ctx)
	started := time.Now()
	startup := liveness.Startup{
		LostAfter: h.config.LostAfter, JoinTimeout: h.config.JoinTimeout, NewServers: h.config.NewServers, Supervised: h.config.Supervised,
	}
	waiting, cancel := context.WithTimeout(ctx, startup.JoinWait(left.GetMap() != nil))
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	for !h.stopping && ctx.Err() == nil {
		came, patience := h.candidates(), startup.ReturnWait(h.absence)
		here, missing, enough := presence(left.GetMap(), came)
		if here > 0 && !enough && len(came) < here+missing {
			// The cluster has grown beyond the number asked for, and the rest of it may well be alive.
			patience = max(patience, 2*h.config.LostAfter)
		}
		patient := missing > 0 && !h.config.NewServers && time.Since(started) < patience
		if here > 0 && missing == 0 || !patient && (enough || len(came) >= h.config.Servers) {
			for _, m := range came {
				h.enrol(m)
			}
			return nil
		}
		if patient {
			returning, cancel := context.WithDeadline(ctx, started.Add(patience))
			_ = h.await(returning, &h.membership)
			cancel()
		} else if h.await(waiting, &h.membership) != nil && ctx.Err() == nil && !h.stopping {
			return fault.Because(fault.ServersMissing, codes.DeadlineExceeded,
				"%d of %d servers came within %v: check that they run with --join %s and can reach it, or raise --join-timeout",
				len(came), h.config.Servers, h.config.JoinTimeout, h.config.Listener.Addr())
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
func (h *Hub) candidates() []*member {
	var found []*member
	for _, session := range slices.Sorted(maps.Keys(h.members)) {
		if m := h.members[session]; m.node.Role == pb.RoleServer {
			found = append(found, m)
		}
	}
	return found
}

// Resumed says what this generation resumed from. It returns "" for the first generation.
func (h *Hub) Resumed() string {
	switch origin := h.steward.Origin; {
	case h.config.Folder.Generation == 1:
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
