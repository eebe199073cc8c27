package jobfile

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

const (
	// The content is polled, since no event or modification time survives every way of replacing a file.
	pollEvery = 250 * time.Millisecond
	// An edit counts once so many polls in a row have seen it, which lets a writer finish.
	stablePolls = 3
)

// Live keeps a running job in step with its file.
type Live struct {
	start  Start
	folder string
	log    *zap.Logger
	rate   atomic.Uint64
	// publish is the section of that name, all of whose keys are live.
	publish atomic.Pointer[train.Publish]
	// These are the calls to the job, which tests replace.
	owned  func() error
	apply  func(job.Config) error
	report func(configError string)

	seen    reading
	polls   int
	problem string
}

// reading is the file's text, or why there is none.
type reading struct{ text, failure string }

// Follow keeps a copy of the file in force and applies edits, until stop is called. Call
// it from the job's program, with its context: only then does this process own the folder.
func (s *Start) Follow(ctx context.Context, folder string, log *zap.Logger) (live *Live, stop func()) {
	live = s.live(folder, log)
	live.apply = func(c job.Config) error { return job.Reconfigure(ctx, c) }
	live.owned = func() error { return verifyOwned(ctx) }
	live.report = func(problem string) { job.Report(ctx, func(s *job.Status) { s.ConfigError = problem }) }
	if s.source.Path == "" || s.source.piped() {
		live.report("")
		return live, func() {}
	}
	live.begin()
	quit := make(chan struct{})
	var polling sync.WaitGroup
	polling.Go(func() {
		for ticks := time.Tick(pollEvery); ; live.poll() {
			select {
			case <-ticks:
			case <-quit:
				return
			}
		}
	})
	return live, func() {
		close(quit)
		polling.Wait()
	}
}

func (s *Start) live(folder string, log *zap.Logger) *Live {
	l := &Live{start: *s, folder: folder, log: log, owned: func() error { return nil }}
	l.rate.Store(math.Float64bits(s.Settings.statedRate()))
	l.publish.Store(new(s.Settings.Trainer.Publish))
	return l
}

// LearningRate returns the rate in force, or NaN if the job states none. It is safe for concurrent use.
func (l *Live) LearningRate() float64 { return math.Float64frombits(l.rate.Load()) }

// Publish returns the settings of publishing that are in force. It is safe for concurrent use.
func (l *Live) Publish() train.Publish { return *l.publish.Load() }

func (l *Live) begin() {
	// The status may show what an earlier coordinator found.
	if _, err := l.judge(l.look()); err != nil {
		l.complain(err)
	} else {
		l.report("")
	}
	// A supervisor knows only the values that it started with.
	if err := errors.Join(l.apply(l.start.Settings.Job), l.keep(l.start.text)); err != nil {
		l.log.Warn("a restart will need the job file to be in order", zap.Error(err))
	}
	if !l.start.needsNote {
		return
	}
	if err := l.start.source.writeFolderNote(l.start.Settings.Job.Out); err != nil {
		l.log.Warn("give --out, so that a restart finds the job's folder even if the job file is broken", zap.Error(err))
	}
}

func (l *Live) keep(text string) error {
	if err := l.owned(); err != nil {
		return err
	}
	record := lastGood{Version: recordVersion, Path: l.start.source.absolute(), Run: l.start.run, Text: text}
	if err := writeRecord(l.folder, jobdir.JobFileCopy, record); err != nil {
		return fmt.Errorf("no copy of the job file can be kept in the job's folder: %w", err)
	}
	return nil
}

func (l *Live) look() reading {
	path := l.start.source.Path
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return reading{failure: fmt.Sprintf("the job file %s is not a regular file", path)}
	}
	text, err := read(path)
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{text: text}
}

func (l *Live) poll() {
	if now := l.look(); now != l.seen {
		l.seen, l.polls = now, 0
	}
	l.polls++
	if l.polls != stablePolls {
		return
	}
	next, err := l.judge(l.seen)
	if err == nil {
		// An edit that a restart would undo is not applied. It is tried again, as the disk may get room.
		if err = l.adopt(next); err != nil {
			l.polls = 0
		}
	}
	if err != nil {
		l.complain(err)
	} else if l.problem != "" {
		l.problem = ""
		l.report("")
		l.log.Info("the job file is in force again")
	}
}

// judge returns the settings that the job could take from what was seen.
func (l *Live) judge(seen reading) (Settings, error) {
	if seen.failure != "" {
		return Settings{}, errors.New(seen.failure)
	}
	src := l.start.source
	next, err := src.resolve(seen.text)
	if err != nil {
		return next, err
	}
	live, fixed := changes(l.start.Settings, next)
	switch {
	case len(live)+len(fixed) > 0 && cutShort(seen.text, l.start.text):
		return next, fmt.Errorf("%s looks half written: it stops in the middle of what it held before", src.Path)
	case len(fixed) > 0:
		return next, fmt.Errorf("%s: %s cannot change while the job runs: undo that, or stop the job and start it again",
			src.Path, strings.Join(fixed, ", "))
	}
	return next, nil
}

// cutShort reports whether text is a beginning of whole that no one would save: it ends within a line, or with a bare key.
func cutShort(text, whole string) bool {
	return strings.HasPrefix(whole, text) && strings.HasSuffix(whole, "\n") &&
		(!strings.HasSuffix(text, "\n") || strings.HasSuffix(strings.TrimSpace(text), ":"))
}

func (l *Live) adopt(next Settings) error {
	if l.seen.text == l.start.text {
		return nil
	}
	if err := l.keep(l.seen.text); err != nil {
		return err
	}
	if changed, _ := changes(l.start.Settings, next); len(changed) > 0 {
		if err := l.apply(next.Job); err != nil {
			return errors.Join(err, l.keep(l.start.text))
		}
		l.log.Info("applied an edit of the job file", zap.Strings("keys", changed),
			zap.Float64("learning_rate", next.Trainer.Train.LearningRate))
	}
	l.rate.Store(math.Float64bits(next.statedRate()))
	l.publish.Store(new(next.Trainer.Publish))
	l.start.Settings, l.start.text = next, l.seen.text
	return nil
}

func (l *Live) complain(err error) {
	if problem := err.Error(); problem != l.problem {
		l.problem = problem
		l.log.Warn("the job keeps its last good configuration", zap.String("config_error", problem))
		l.report(problem)
	}
}
