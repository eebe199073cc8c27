package launch

import (
	"context"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/observe/dashboard"
	"github.com/muster/muster/internal/storage"
)

// lastRead is the most that reading the history may delay a supervisor's exit.
const lastRead = time.Second

// showEnd tells open pages how the job ended, when no coordinator is left to do so. It is called after finish.
func (s *supervisor) showEnd(end error) {
	if s.dashboard == nil {
		return
	}
	listener, err := net.FileListener(s.dashboard)
	if err != nil {
		s.log.Warn("the dashboard cannot show how the job ended", zap.Error(err))
		return
	}
	defer listener.Close()
	status := s.status
	status.end(end)
	ctx, cancel := context.WithTimeout(context.Background(), lastRead)
	defer cancel()
	// A page that gets no history keeps the one that it has.
	history, _ := dashboard.Load(ctx, storage.Open(s.config.Out))
	name := storage.FolderName(s.config.Out)
	view := dashboard.View[Status]{Name: name, Status: status.stamped(), History: history, Ended: status.Ended()}
	if server := s.serveDashboard(listener, func() dashboard.View[Status] { return view }); server != nil {
		server.AwaitPages()
		server.Close()
	}
}
