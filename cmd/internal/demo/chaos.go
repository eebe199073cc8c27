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

// strikeAt is the piece of an epoch at whose handing out a victim dies. An epoch has 64 or more,
// and 24 are out at a time. So by then some have been applied, some are running and some
// have not begun, however fast the machine is.
const strikeAt = 40

var victims = []struct{ role, name, sequel string }{
	{pb.RoleWorker, "a worker", "its pieces run again elsewhere, and the servers skip what they already have"},
	{pb.RoleServer, "a parameter server", "its parameters are gone, so the job goes back to its checkpoint"},
	{pb.RoleCoordinator, "the coordinator", "the next one finds the servers intact and goes on from there"},
}

// chaos kills one victim in each epoch after the first. It runs in the coordinator, on the program's goroutine.
type chaos struct {
	Demo
	c    *coordinator.Coordinator
	kept coordinator.State[int]
	// kills counts those of all the job's coordinators.
	kills int
	// countdown is the pieces left until the next, in epoch.
	countdown, epoch int
}

// attach hooks into training, which asks for the learning rate as it hands out each piece.
func (h *chaos) attach(ctx context.Context, j *train.Job) (err error) {
	j.Observer.Epoch = func(e train.Epoch) {
		h.Observer.Epoch(e)
		if h.kills == len(victims) {
			return
		}
		h.countdown, h.epoch = strikeAt, e.Number+1
		if victims[h.kills].role == pb.RoleServer {
			// The timer would take one in a longer job. If this fails the job goes back to its seed, and says so.
			_ = h.c.Checkpoint(ctx)
		}
	}
	j.LearningRate = func() float64 {
		h.countdown--
		if h.countdown == 0 {
			if err := h.strike(ctx); err != nil {
				h.c.Logger().Warn("nothing was killed in this epoch", zap.Error(err))
			}
		}
		return j.Config.Train.LearningRate
	}
	h.kills, _, err = h.kept.Load()
	return err
}

func (h *chaos) strike(ctx context.Context) error {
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
	h.Out.Line("chaos: killing %s (pid %d) with SIGKILL in the middle of epoch %d: %s", victim.name, pid, h.epoch, victim.sequel)
	return syscall.Kill(pid, syscall.SIGKILL)
}

// find trusts only a status that this coordinator wrote, whose nodes are its siblings.
func (h *chaos) find(role string) (pid int, err error) {
	status, err := job.ReadStatus(h.Folder)
	ours := slices.ContainsFunc(status.Nodes, func(n job.Node) bool { return n.PID == os.Getpid() })
	if i := slices.IndexFunc(status.Nodes, func(n job.Node) bool { return n.Role == role && n.PID > 0 }); ours && i >= 0 {
		return status.Nodes[i].PID, nil
	}
	return 0, cmp.Or(err, fmt.Errorf("the status lists no %s", role))
}

func (h *chaos) toll() string {
	var names []string
	for _, victim := range victims[:h.kills] {
		names = append(names, victim.name)
	}
	return cmp.Or(strings.Join(names, ", "), "nothing, as there was no training left to do")
}
