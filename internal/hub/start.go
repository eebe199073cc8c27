package hub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/client"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/steward"
)

// Start waits for the servers and brings them to the job's state. It returns
// the outermost group, and a child of ctx with which the program can read variables.
func (h *Hub) Start(ctx context.Context) (context.Context, *Group, error) {
	layout, err := h.chooseServers(ctx)
	if err != nil {
		return nil, nil, err
	}
	s, err := steward.Recover(ctx, steward.Config{
		Folder: h.config.Folder, Location: h.config.Location, Servers: h.cluster, Lock: semaphore.NewWeighted(1), Keep: h.config.Keep, Log: h.log,
	})
	if err != nil {
		return nil, nil, blameFolder(ctx, err)
	}
	layout.Owners, layout.Narrow = s.Owners, h.config.Narrow
	h.cluster.Assign(s.Owners)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopping {
		return nil, nil, context.Canceled
	}
	h.steward, h.layout, h.checkpoint = s, layout, s.Origin.Checkpoint
	h.mark = 1 | s.Mark(func(stream ledger.Stream) bool { return stream.ID&passBit != 0 })
	for _, m := range h.members {
		h.brief(m)
	}
	h.running.Go(h.keepTidy)
	h.running.Go(h.keepCheckpointing)
	h.log.Info(cmp.Or(h.Resumed(), "the job starts"), zap.Uint64("generation", h.config.Folder.Generation))
	return context.WithValue(ctx, client.ScopeKey{}, &client.Scope{Cluster: h.cluster}), h.newGroup(0), nil
}

func (h *Hub) chooseServers(ctx context.Context) (*pb.Layout, error) {
	waiting, cancel := context.WithTimeout(ctx, h.config.JoinTimeout)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.candidates()) < h.config.Servers {
		if err := h.await(waiting, &h.membership); ctx.Err() != nil || h.stopping {
			return nil, cmp.Or(ctx.Err(), context.Canceled)
		} else if err != nil {
			return nil, fault.Because(fault.ServersMissing, codes.DeadlineExceeded,
				"%d of %d servers came within %v: check that they run with --join %s and can reach it, or raise --join-timeout",
				len(h.candidates()), h.config.Servers, h.config.JoinTimeout, h.config.Listener.Addr())
		}
	}
	if h.stopping {
		return nil, context.Canceled
	}
	layout := &pb.Layout{}
	var servers []*server
	for _, m := range h.candidates()[:h.config.Servers] {
		layout.Servers = append(layout.Servers, &pb.Layout_Server{Id: m.hello.Server, Addr: m.node.Addr})
		m.server = &server{id: m.hello.Server, node: m.node, member: m}
		servers = append(servers, m.server)
	}
	cluster, err := client.Connect(h.config.Folder.Generation, 0, layout, h.recheck.Ring)
	if err == nil {
		h.cluster, h.servers = cluster, servers
	}
	return layout, err
}

// candidates lists the servers that could take part, those that have served this job first.
func (h *Hub) candidates() []*member {
	var found []*member
	for _, m := range h.members {
		if m.node.Role == fault.Server && (m.hello.Job == 0 || m.hello.Job == h.config.Folder.Job.Id) {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, func(a, b *member) int {
		return cmp.Or(cmp.Compare(b.hello.Job, a.hello.Job), cmp.Compare(a.session, b.session))
	})
	return found
}

// Resumed says what this generation went on from, unless it is the first.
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
