package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/benchmarks/internal/harness"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

const followSamples = 10

// followKills names the role that is killed after some of the samples.
var followKills = map[int]string{2: pb.RoleWorker, 3: pb.RoleServer, 5: pb.RoleCoordinator, 7: pb.RoleServer}

// followRun feeds small files to a job that follows their folder.
type followRun struct {
	files, rows, rate int
	keep              bool
	data, out         string
	// ended closes when the job's process has exited.
	ended chan struct{}
	// written counts the files so far, of which the first `deleted` are gone again.
	written, deleted int
}

func measureFollow(flags *flag.FlagSet, args []string) error {
	var r followRun
	flags.IntVar(&r.files, "files", 50_000, "how many arrive")
	flags.IntVar(&r.rows, "rows", 20, "how many each has")
	flags.IntVar(&r.rate, "rate", 200, "how many files arrive each second")
	flags.BoolVar(&r.keep, "keep", false, "keep the files that the status says may be deleted")
	// The windows are short, so that a run of minutes outlasts each many times.
	settings := flags.String("set", "checkpoint.every=3s follow.late=15s publish.every=1s publish.keep=10s", "the job's settings")
	if err := parse(flags, args); err != nil {
		return err
	}
	if r.files < followSamples || r.rows < 1 || r.rate < 1 {
		return fmt.Errorf("-files must be at least %d, and -rows and -rate at least 1", followSamples)
	}
	ctx, cancel := bounded()
	defer cancel()
	scratch, err := os.MkdirTemp("", "muster-scale-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	r.data, r.out, r.ended = filepath.Join(scratch, "data"), filepath.Join(scratch, "job"), make(chan struct{})
	muster, err := harness.Build(ctx, scratch, "")
	if err = cmp.Or(err, os.Mkdir(r.data, 0o777)); err != nil {
		return err
	}
	command := []string{"run", "--follow", "--train", r.data, "--label", "clicked", "--out", r.out, "--workers", "2", "--ps", "2"}
	for _, setting := range strings.Fields(*settings) {
		command = append(command, "--set", setting)
	}
	var log bytes.Buffer
	run := harness.Command(ctx, muster, command...)
	run.Stderr = &log
	if err := run.Start(); err != nil {
		return err
	}
	go func() {
		defer close(r.ended)
		// A stop is the only way to end it, so its exit code says nothing.
		_ = run.Wait()
	}()
	err = r.feed(ctx)
	cancel()
	<-r.ended
	if err != nil {
		return fmt.Errorf("%w\n%s", err, harness.Tail(log.Bytes()))
	}
	return nil
}

// feed writes the files in tenths. After each it waits for the exact count, and prints a sample.
func (r *followRun) feed(ctx context.Context) error {
	started := time.Now()
	var victim string
	for sample := 1; sample <= followSamples; sample++ {
		from, to, began := r.written, sample*r.files/followSamples, time.Now()
		for ; r.written < to; r.written++ {
			if err := r.pause(ctx, time.Until(began.Add(time.Duration(r.written-from)*time.Second/time.Duration(r.rate)))); err != nil {
				return err
			}
			if err := r.write(); err != nil {
				return err
			}
			if victim != "" && r.written == (from+to)/2 {
				if err := r.kill(victim); err != nil {
					return err
				}
			}
		}
		status, err := r.catchUp(ctx)
		if err != nil {
			return err
		}
		sizes, err := measureFolder(ctx, r.out, status)
		if err != nil {
			return err
		}
		sizes.Seconds, sizes.Killed = seconds(time.Since(started)), victim
		if err := errors.Join(printLine(sizes), r.deleteCovered(status)); err != nil {
			return err
		}
		victim = followKills[sample]
	}
	return nil
}

func (r *followRun) pause(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-r.ended:
		return errors.New("the job has ended")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *followRun) path(file int) string {
	return filepath.Join(r.data, fmt.Sprintf("part-%08d.csv", file))
}

// write renames the next file into place. Its ids come from a fixed set, so that the model itself stops growing.
func (r *followRun) write() error {
	random := rand.New(rand.NewPCG(uint64(r.written), 0))
	text := []byte("user,item,clicked\n")
	for range r.rows {
		user, item, clicked := random.IntN(2000), random.IntN(500), 0
		if random.IntN(10) < 1+item%7 {
			clicked = 1
		}
		text = fmt.Appendf(text, "u%d,i%d,%d\n", user, item, clicked)
	}
	draft := r.data + ".draft"
	if err := os.WriteFile(draft, text, 0o666); err != nil {
		return err
	}
	return os.Rename(draft, r.path(r.written))
}

func (r *followRun) kill(role string) error {
	status, err := job.ReadStatus(r.out)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(status.Nodes, func(n job.Node) bool { return n.Role == role && n.PID > 0 })
	if at < 0 {
		return fmt.Errorf("the status lists no %s", role)
	}
	return syscall.Kill(status.Nodes[at].PID, syscall.SIGKILL)
}

// catchUp waits until the job has trained on every file and published the result, and requires that each row has counted once.
func (r *followRun) catchUp(ctx context.Context) (job.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	want := int64(r.written * r.rows)
	for {
		// There is no status at first.
		s, _ := job.ReadStatus(r.out)
		switch f := s.Following; {
		case f == nil || f.Published == nil:
		case s.Progress.ExamplesApplied > want || f.Published.Examples > want || f.LateFiles > 0:
			return s, fmt.Errorf("%d rows have counted as %d, and %d files were late", want, s.Progress.ExamplesApplied, f.LateFiles)
		case s.Progress.ExamplesApplied == want && f.Published.Examples == want && f.LagFiles == 0:
			return s, nil
		}
		if err := r.pause(ctx, 100*time.Millisecond); err != nil {
			following, _ := json.Marshal(s.Following)
			return s, fmt.Errorf("%w, with %d of %d rows counted: %s", err, s.Progress.ExamplesApplied, want, following)
		}
	}
}

// deleteCovered takes the status at its word, so a later restore fails if that was wrong.
func (r *followRun) deleteCovered(status job.Status) error {
	for ; !r.keep && r.deleted < r.written; r.deleted++ {
		info, err := os.Stat(r.path(r.deleted))
		if err != nil || !info.ModTime().Before(status.Following.DeletableBefore) {
			return err
		}
		if err := os.Remove(r.path(r.deleted)); err != nil {
			return err
		}
	}
	return nil
}
