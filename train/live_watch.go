package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/saved"
)

// pace says how often a watcher looks. A poll only asks for the next version's manifest. A survey lists the folder, which finds all that
// a poll cannot: a gap in the numbers, another job, a finished model, or a file that has been repaired.
type pace struct{ poll, survey time.Duration }

var (
	diskPace = pace{poll: 25 * time.Millisecond, survey: time.Second}
	s3Pace   = pace{poll: 200 * time.Millisecond, survey: 3 * time.Second}
)

// watcher keeps a [Live] up to date with its folder. One goroutine uses it, and it alone reads and checks files.
type watcher struct {
	live *Live
	dir  string
	log  *zap.Logger
	pace pace
	// state is copied to the Live whenever it changes.
	state LiveState

	// model is the one that is served. Its latest weights are those of version at, or else of the finished model with that stamp.
	model *liveModel
	at    *saved.Version
	stamp storage.Info
	// renumbering is added to the job's numbers, once the folder has been trained anew.
	renumbering int64

	// newest is the highest version that the folder is known to have.
	newest int64
	// polling is unset while only a survey can show progress.
	polling  bool
	surveyAt time.Time
	refusals refusals
	// refusedStamp is that of the last finished model that could not be opened.
	refusedStamp storage.Info
	// failure is the last one of a look that was logged.
	failure string
}

func newWatcher(l *Live, dir string, log *zap.Logger) *watcher {
	w := &watcher{live: l, dir: dir, log: log, pace: diskPace}
	if storage.Remote(dir) {
		w.pace = s3Pace
	}
	return w
}

// start takes the first look, and returns an error only if waiting would not help.
func (w *watcher) start(ctx context.Context, pinned int64) error {
	if pinned != 0 {
		return w.pin(ctx, pinned)
	}
	err := w.look(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, syscall.ENOTDIR):
		return badModel(fmt.Errorf("%s is not a folder: name that of a job, or of its model", w.dir))
	case is[*fault.Error](err) && !isOutage(err):
		return err
	}
	w.report(err)
	return nil
}

func (w *watcher) pin(ctx context.Context, number int64) error {
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	if _, err := saved.StatFinished(brief, w.dir); err == nil && number == 1 {
		// That is the number which a finished model is served under.
		number = 0
	}
	file, err := saved.OpenNumbered(ctx, w.dir, number)
	if err != nil {
		return badModel(err)
	}
	return w.adopt(ctx, file)
}

func (w *watcher) run(ctx context.Context) {
	ticker := time.NewTicker(w.pace.poll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !w.polling && time.Now().Before(w.surveyAt) {
			continue
		}
		err := w.look(ctx)
		if ctx.Err() == nil {
			w.report(err)
		}
	}
}

// look polls, or surveys if that is due. A version that is passed over is not its error.
func (w *watcher) look(ctx context.Context) (err error) {
	began := time.Now()
	surveying := !began.Before(w.surveyAt)
	if !surveying {
		surveying, err = w.poll(ctx)
	}
	if surveying {
		err = w.survey(ctx)
	}
	if err != nil {
		w.polling = false
	}
	if surveying || err != nil {
		w.surveyAt = time.Now().Add(w.pause(err, time.Since(began)))
	}
	return err
}

// pause returns the time until the next survey. One that failed after much work, such as reading a large model, is repeated seldom.
func (w *watcher) pause(err error, took time.Duration) time.Duration {
	const rest, longest = 10, time.Minute
	switch {
	case isOutage(err):
		return time.Second
	case err != nil || len(w.refusals.damages) > 0:
		return min(max(w.pace.survey, rest*took), longest)
	}
	return w.pace.survey
}

func (w *watcher) postponeSurvey() { w.surveyAt = time.Now().Add(w.pace.survey) }

func cannotRead(err error) error { return fmt.Errorf("the folder cannot be read: %w", err) }

func isOutage(err error) bool { return cutShort(err) || fault.Restartable(err) }

func (w *watcher) survey(ctx context.Context) error {
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	stamp, err := saved.StatFinished(brief, w.dir)
	if err == nil {
		w.polling, w.refusals = false, refusals{}
		return w.takeFinished(ctx, stamp)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return cannotRead(err)
	}
	numbers, err := saved.Versions(brief, w.dir)
	if err != nil {
		return cannotRead(err)
	}
	w.polling, w.newest = true, 0
	w.refusals.beginAgain(numbers)
	if len(numbers) == 0 {
		w.refusals.absence = w.explainAbsence(brief)
		return nil
	}
	return w.catchUp(ctx, numbers, manifests{})
}

// explainAbsence says why a folder has no model.
func (w *watcher) explainAbsence(ctx context.Context) string {
	if w.model != nil {
		return w.dir + " no longer holds a model, so the last one stays"
	}
	if isJob, _ := storage.Exists(ctx, storage.Join(w.dir, jobdir.JobRecord)); isJob {
		return "the job in " + w.dir + " has neither finished nor published a version yet"
	}
	if _, err := os.Stat(w.dir); !storage.Remote(w.dir) && err != nil {
		return w.dir + " does not exist yet"
	}
	return w.dir + " holds neither a job nor a model yet"
}

func (w *watcher) takeFinished(ctx context.Context, stamp storage.Info) error {
	if w.model != nil && w.at == nil && stamp == w.stamp {
		return nil
	}
	file, err := saved.Open(ctx, w.dir)
	if err == nil {
		err = w.adopt(ctx, file)
	}
	if err == nil {
		w.stamp = stamp
		return nil
	}
	if !isOutage(err) && stamp != w.refusedStamp {
		w.refusedStamp = stamp
		w.state.Refused++
	}
	return badModel(err)
}

// adopt serves a model that was opened whole, and takes it over.
func (w *watcher) adopt(ctx context.Context, file *saved.Model) error {
	base, err := newPredictor(w.dir, file, w.live.pool)
	if err != nil {
		return err
	}
	m := newLiveModel(base)
	defer m.release()
	module := file.Network.Module
	if module != nil && (w.model == nil || !reflect.DeepEqual(module, w.model.base.description.Network.Module)) {
		if err := w.live.pool.warmAll(ctx, base); err != nil {
			return err
		}
	}
	if w.model != nil {
		m.ranking.asked.Store(w.model.ranking.asked.Load())
	} else if file.Encoding.Task == feature.Retrieval {
		m.ranking.asked.Store(time.Now().Unix())
	}
	w.model, w.at = m, file.Published
	w.serve(ctx)
	return nil
}

// serve makes the model's latest weights the current version.
func (w *watcher) serve(ctx context.Context) {
	own, m, s := int64(1), w.model, &w.state
	s.At, s.Examples = time.Time{}, 0
	if w.at != nil {
		own, s.At, s.Examples = w.at.Number, w.at.At, w.at.Examples
	}
	if own+w.renumbering <= s.Version {
		w.renumbering = s.Version
		w.log.Info("the folder holds another model, whose versions are served under higher numbers",
			zap.Int64("version", own), zap.Int64("served_as", own+w.renumbering))
	}
	v := m.newVersion(own + w.renumbering)
	if m.ranking.inDemand() {
		// If this fails, a request tries again and gets the reason.
		_, _ = v.recommender(ctx, w.live.life)
	}
	if old := w.live.current.Swap(v); old != nil {
		old.release()
	}
	s.Version, s.Inputs, s.Outputs, s.Ranks = v.number, m.inputs, m.outputs, m.ranking.refusal == nil
	s.Loaded++
	if w.at != nil && w.at.Number == w.newest {
		w.refusals = refusals{}
	}
	w.refusals.absence = ""
	s.Problem = w.refusals.problem
	w.live.state.Store(new(*s))
}

// report shows how a look has ended.
func (w *watcher) report(err error) {
	problem, failure := cmp.Or(w.refusals.problem, w.refusals.absence), w.refusals.absence
	if err != nil {
		problem, failure = err.Error(), err.Error()
	}
	// An outage's message may differ each time.
	if isOutage(err) {
		failure = "outage"
	}
	switch {
	case failure == w.failure || failure == "":
	case err == nil && w.model == nil && w.refusals.problem == "":
		w.log.Info("waiting for a first version", zap.String("cause", problem))
	default:
		w.log.Warn("no newer model can be served", zap.String("cause", problem))
	}
	w.failure, w.state.Problem = failure, problem
	if shown := w.live.state.Load(); shown.Problem != problem || shown.Refused != w.state.Refused {
		w.live.state.Store(new(w.state))
	}
}
