//go:build linux

package integration

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/testing/kafkatest"
)

const (
	slowestPoll = 100 * time.Millisecond

	raceVariable = "MUSTER_TEST_RACE"
)

// slowdown stretches the times that a healthy node must keep, under the race detector.
var slowdown = func() time.Duration {
	if compute.RaceEnabled() || os.Getenv(raceVariable) != "" {
		return 3
	}
	return 1
}()

// Only a test that fails waits this long. A heavy job shares two cores with four other tests, and with other packages.
var patience = flag.Duration("patience", slowdown*4*time.Minute, "the bound on every wait")

// binaries is the folder that build fills.
var binaries string

// configFolder stands in for that of the user who runs the tests, and holds the user's own secret.
func configFolder() string { return filepath.Join(binaries, ".config") }

func TestMain(m *testing.M) {
	// Most tests mostly wait, so more of them than there are cores can run at once. The command line overrules this.
	err := flag.Set("test.parallel", "5")
	if err == nil {
		binaries, err = os.MkdirTemp("", "muster-bin-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaries)
	defer s3test.Stop()
	defer kafkatest.Stop()
	m.Run()
}

var build = sync.OnceValue(func() error {
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", binaries + "/"}
	if os.Getenv(raceVariable) != "" {
		args = append(args, "-race")
	}
	args = append(args, "./cmd/muster", "./cmd/coordinator", "./cmd/worker", "./cmd/ps", "./integration/internal/program")
	cmd := exec.Command("go", args...)
	cmd.Dir = ".."
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return errors.Join(os.Chmod(binaries, 0o755), touchSources())
})

// touchSources makes go test's cache depend on the binaries' sources, most of which the tests do not import.
func touchSources() error {
	return filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") || strings.HasSuffix(path, ".s") {
			_, _ = os.Stat(path)
		}
		return nil
	})
}

func await(t *testing.T, what string, ready func() bool) {
	t.Helper()
	// Asking less often as time passes leaves a busy machine to what is awaited.
	for started := time.Now(); !ready(); time.Sleep(min(time.Millisecond+time.Since(started)/10, slowestPoll)) {
		if time.Since(started) > *patience {
			t.Fatalf("waited %v for %s", *patience, what)
		}
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(*patience):
		t.Fatalf("waited %v for %s", *patience, what)
	}
	return value
}
