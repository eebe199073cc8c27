package demo

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// killAt is how many pieces of an epoch are handed out before a process is killed. An epoch has 64
// or more, and 24 are in flight at a time. So by then some have been applied, some are running and some
// have not begun, however fast the machine is.
const killAt = 40

var victims = []struct{ role, name, effect string }{
	{pb.RoleWorker, "a worker", "its pieces run again elsewhere, and the servers skip what they already have"},
	{pb.RoleServer, "a parameter server", "its parameters are gone, so the job goes back to its checkpoint"},
	{pb.RoleCoordinator, "the coordinator", "the next one finds the servers intact and goes on from there"},
}

// chaos kills one victim in each epoch after the first. It runs in the coordinator, on the program's goroutine.
type chaos struct {
	demo
	c    *coordinator.Coordinator
	kept coordinator.State[int]
	// kills counts the kills of this coordinator and of the job's earlier ones.
	kills int
	// countdown is how many pieces are left before the next kill, and epoch is the epoch in which it falls.
	countdown, epoch int
}

// attach hooks into training, which asks for the learning rate as it hands out each piece.
func (h *chaos) attach(ctx context.Context, j *train.Job) (err error) {
	j.Observer.Epoch = func(e train.Epoch) {
		h.observer.Epoch(e)
		if h.kills == len(victims) {
			return
		}
		h.countdown, h.epoch = killAt, e.Number+1
		if victims[h.kills].role == pb.RoleServer {
			// In a longer job the timer would take a checkpoint. If this one fails, the job restarts from its seed and says so.
			_ = h.c.Checkpoint(ctx)
		}
	}
	j.LearningRate = func() float64 {
		h.countdown--
		if h.countdown == 0 {
			if err := h.kill(ctx); err != nil {
				h.c.Logger().Warn("nothing was killed in this epoch", zap.Error(err))
			}
		}
		return j.Config.Train.LearningRate
	}
	h.kills, _, err = h.kept.Load()
	return err
}

func (h *chaos) kill(ctx context.Context) error {
	victim := victims[h.kills]
	pid, err := backoff.RetryWithData(func() (int, error) { return h.find(victim.role) },
		backoff.WithContext(backoff.WithMaxRetries(backoff.NewConstantBackOff(10*time.Millisecond), 1000), ctx))
	if err != nil {
		return err
	}
	if err := h.kept.Store(ctx, h.kills+1); err != nil {
		return err
	}
	h.kills++
	h.out.Line("chaos: killing %s (pid %d) with SIGKILL in the middle of epoch %d: %s", victim.name, pid, h.epoch, victim.effect)
	return syscall.Kill(pid, syscall.SIGKILL)
}

// find returns a process of a role. It trusts only a status that this coordinator wrote, since an older one has stale process ids.
func (h *chaos) find(role string) (pid int, err error) {
	status, err := job.ReadStatus(h.folder)
	ours := slices.ContainsFunc(status.Nodes, func(n job.Node) bool { return n.PID == os.Getpid() })
	if i := slices.IndexFunc(status.Nodes, func(n job.Node) bool { return n.Role == role && n.PID > 0 }); ours && i >= 0 {
		return status.Nodes[i].PID, nil
	}
	return 0, cmp.Or(err, fmt.Errorf("the status lists no %s", role))
}

func (h *chaos) killed() string {
	var names []string
	for _, victim := range victims[:h.kills] {
		names = append(names, victim.name)
	}
	return cmp.Or(strings.Join(names, ", "), "nothing, as there was no training left to do")
}
