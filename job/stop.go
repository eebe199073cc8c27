package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/muster/muster/internal/rpc"
	"github.com/muster/muster/internal/storage"
)

// A stop is asked for with a file, which works from any machine that has the folder and can signal no stranger.
const stopFile = "stop"

// Stop has the job in a folder take a checkpoint and exit, as SIGTERM does, and
// waits until it has. A job that has ended already is no error.
func Stop(ctx context.Context, dir string) error {
	s, err := ReadStatus(dir)
	if err != nil || s.Ended() {
		return err
	}
	if s.abandoned(dir) {
		return fmt.Errorf("the job in %s is not running: its status says %s, and is stale", dir, s.State)
	}
	defer func() { _ = withdraw(dir, stopFile) }()
	if err := storage.Write(ctx, storage.Open(dir), stopFile, nil); err != nil {
		return err
	}
	for pace := watchPace(ctx, dir); rpc.Pause(ctx, pace); {
		switch s, err = ReadStatus(dir); {
		case err != nil:
			return err
		case s.Ended() && (folderFree(dir) || time.Since(s.Updated) > staleAfter):
			return nil
		case s.abandoned(dir):
			return errors.New("the job ended without recording a stop: it resumes from its last checkpoint")
		}
	}
	return ctx.Err()
}

// watchPace is how often a command looks whether its request has been met.
func watchPace(ctx context.Context, dir string) backoff.BackOff {
	if storage.Remote(dir) {
		return rpc.Pace(ctx, 100*time.Millisecond, statusEvery)
	}
	return rpc.Pace(ctx, 10*time.Millisecond, 100*time.Millisecond)
}

// withdraw removes requests that nobody has taken: a command its own, and a job those meant for an earlier run.
func withdraw(dir string, names ...string) (err error) {
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	for _, name := range names {
		if err == nil {
			err = storage.Open(dir).Delete(ctx, name)
		}
	}
	return err
}

// takeRequest returns a request if there is one, and removes it. On S3 a removal that seems to fail may have worked.
func takeRequest(ctx context.Context, dir, name string) (content []byte, found bool) {
	store := storage.Open(dir)
	content, err := storage.Read(ctx, store, name)
	return content, err == nil && (store.Delete(ctx, name) == nil || storage.Remote(dir))
}
