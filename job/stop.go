package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/rpc"
)

// A stop is asked for with a file, which works from any machine that has the folder and can signal no stranger.
const stopFile = "stop"

// Stop has the job in a folder take a checkpoint and exit, as SIGTERM does, and
// waits until it has. A job that has ended already is no error.
func Stop(ctx context.Context, dir string) error {
	s, err := ReadStatus(dir)
	if err != nil || s.ended() {
		return err
	}
	if s.stale && folderFree(dir) {
		return fmt.Errorf("the job in %s is not running: its status says %s, and is stale", dir, s.State)
	}
	request := filepath.Join(dir, stopFile)
	if err := os.WriteFile(request, nil, 0o666); err != nil {
		return err
	}
	defer os.Remove(request)
	for pace := rpc.Pace(ctx, 10*time.Millisecond, 100*time.Millisecond); rpc.Pause(ctx, pace); {
		switch s, err = ReadStatus(dir); {
		case err != nil:
			return err
		case s.ended() && (folderFree(dir) || time.Since(s.Updated) > staleAfter):
			return nil
		case s.stale && folderFree(dir):
			return errors.New("the job ended without recording a stop: it resumes from its last checkpoint")
		}
	}
	return ctx.Err()
}

func takeStopRequest(dir string) bool {
	_, found := takeRequest(dir, stopFile)
	return found
}

// takeRequest returns a request if there is one, and removes it.
func takeRequest(dir, name string) (content []byte, found bool) {
	content, err := os.ReadFile(filepath.Join(dir, name))
	return content, err == nil && os.Remove(filepath.Join(dir, name)) == nil
}
