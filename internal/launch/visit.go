package launch

import (
	"context"
	"syscall"
	"time"

	"github.com/muster/muster/internal/storage"
)

// visits is the supervisor's dealings with a folder on S3. They run aside, one at a time, so that an outage holds up no restart or stop.
type visits struct {
	// back is nil unless one is under way.
	back   chan findings
	cancel context.CancelFunc
	next   time.Time
	// outage says that the last one could not reach the folder.
	outage bool
}

type findings struct {
	stop, scale, outage bool
	size                []byte
	// lost says why the folder is no longer the job's.
	lost error
}

// attendFolder takes requests, and keeps the status fresh between coordinators. It fails if the folder is no longer the job's.
func (s *supervisor) attendFolder() error {
	dir, v := s.config.Out, &s.visits
	if !storage.Remote(dir) {
		return s.act(s.errand()(context.Background()))
	}
	select {
	case found := <-v.back:
		v.back, v.outage = nil, found.outage
		if err := s.act(found); err != nil {
			return err
		}
	default:
	}
	if v.back == nil && time.Now().After(v.next) {
		ctx, cancel := storage.Briefly(context.Background())
		back, errand := make(chan findings, 1), s.errand()
		v.back, v.cancel, v.next = back, cancel, time.Now().Add(remoteStatusEvery)
		go func() {
			defer cancel()
			back <- errand(ctx)
		}()
	}
	return nil
}

// errand returns what there is to do in the folder now. It shares nothing with the supervisor.
func (s *supervisor) errand() func(context.Context) findings {
	owned, c := s.owned, s.coordinator()
	var shown *Status
	if c == nil || !c.joined {
		shown = new(s.status.stamped())
	}
	return func(ctx context.Context) (found findings) {
		_, found.stop = takeRequest(ctx, owned, stopFile)
		found.size, found.scale = takeRequest(ctx, owned, scaleFile)
		if shown != nil {
			// A coordinator that has joined makes this check with each status that it writes.
			if err := owned.Verify(ctx); isFolderLost(err) {
				return findings{lost: err}
			}
			shown.standIn(ctx, owned, c == nil)
		}
		found.outage = ctx.Err() != nil
		return found
	}
}

func (s *supervisor) act(found findings) error {
	if found.stop {
		s.stop(stopped{syscall.SIGTERM})
	}
	if found.scale {
		s.scale(found.size)
	}
	return found.lost
}

// end comes before the last status, which a visit must not write over.
func (v *visits) end() {
	if v.back != nil {
		v.cancel()
		<-v.back
		v.back = nil
	}
}
