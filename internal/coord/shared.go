package coord

import (
	"context"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

func (h *Hub) sharing(send func(context.Context, recovery.Requests) []*pb.ControlReply) recovery.Sharing {
	return recovery.Sharing{Folder: h.config.Folder.Until(h.ctx), Location: h.config.Location, Send: send}
}

func (h *Hub) notShared(place int, why *fault.Error) *fault.Error {
	addr := roster{h}.Roster()[place].Addr
	if why.Reason == fault.StorageOutage {
		return fault.Because(fault.StorageOutage, codes.Aborted,
			"ps %s cannot reach the job's folder %s: %s. If that lasts, check the server's network and S3 settings",
			addr, h.config.Location, why.Message)
	}
	return fault.Because(fault.FolderNotShared, codes.FailedPrecondition,
		"ps %s does not share the job's folder %s: %s. "+
			"Every server needs the coordinator's folder at that path, or the same S3 settings and the right to write",
		addr, h.config.Location, why.Message)
}

// checkFirstServers fails the job if a server does not share its folder. Otherwise that would show only at the first restore.
func (h *Hub) checkFirstServers(ctx context.Context) error {
	var places []int
	for place := range (roster{h}).Roster() {
		places = append(places, place)
	}
	apart, err := h.sharing(roster{h}.Each).Check(ctx, places)
	if first := slices.IndexFunc(places, func(place int) bool { return apart[place] != nil }); first >= 0 {
		return h.notShared(first, apart[first])
	}
	return blameFolder(ctx, err)
}

// checkNewcomers dismisses late servers that do not share the folder. The job goes on without them.
func (h *Hub) checkNewcomers(ctx context.Context, places []int) error {
	apart, err := h.sharing(roster{h}.UntilLoss).Check(ctx, places)
	for place, cause := range apart {
		why := h.notShared(place, cause).Message
		err = recovery.ErrInterrupted
		h.log.Warn("a server was refused", zap.String("why", why))
		h.mu.Lock()
		s := h.servers[place]
		s.Waiting = true
		h.liveness.Reject(place)
		s.member.post().Dismissal = &pb.Dismissal{ExitCode: 1, Why: "the coordinator refused this node: " + why}
		h.mu.Unlock()
	}
	return err
}
