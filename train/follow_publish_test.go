package train_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/saved"
)

func TestAVersionKeepsItsScoresAndAStopPublishesTheLast(t *testing.T) {
	t.Parallel()
	rows := table(t, "binary", 200, 5)
	f := newFollower(t)
	var inForce atomic.Pointer[train.Publish]
	inForce.Store(new(f.Config.Publish))
	f.Publish = func() train.Publish { return *inForce.Load() }
	f.move(table(t, "binary", 2000, 1))
	first := f.start().awaitExamples(2000).Published.Version
	early := predictions(t, f.predictor(t), rows)

	inForce.Store(&train.Publish{Every: time.Hour, Keep: time.Hour})
	f.move(table(t, "binary", 500, 2))
	f.await("the second file", func(s train.Stream) bool { return s.Examples == 2500 && s.LagFiles == 0 })
	f.stop()
	numbers := must(saved.Versions(t.Context(), f.Out))(t)
	last := must(saved.ReadVersion(t.Context(), f.Out, slices.Max(numbers)))(t)
	// One attempt may have been due already when the pace was changed.
	if last.Examples != 2500 || last.Number <= first || last.Number > first+2 {
		t.Fatalf("after version %d the last is %+v", first, last)
	}
	pinned := must(train.LoadVersion(t.Context(), f.Out, first))(t)
	defer pinned.Close()
	if !slices.EqualFunc(predictions(t, pinned, rows), early, slices.Equal) {
		t.Errorf("version %d has other scores than it had", first)
	}
	if slices.EqualFunc(predictions(t, f.predictor(t), rows), early, slices.Equal) {
		t.Error("the last version has the scores of the first")
	}

	testkit.NoError(t, os.Truncate(filepath.Join(f.Out, last.Changes[0].Path()), 20))
	if number, passedOver := f.predictor(t).Version(); number != last.Number-1 || passedOver == nil {
		t.Errorf("with version %d damaged, version %d is loaded and the reason is %v", last.Number, number, passedOver)
	}
	_, err := train.LoadVersion(t.Context(), f.Out, last.Number)
	wantFailure(t, err, "bad_model", "damaged")
}

func TestAWarmStartOutlastsThePruningOfItsVersion(t *testing.T) {
	t.Parallel()
	earlier := newFollower(t)
	earlier.move(table(t, "binary", 2000, 1))
	earlier.start().awaitExamples(2000)
	earlier.stop()
	// The warm start first sees the job's folder as it is now, and that job has gone on by the time that the weights are loaded.
	from := t.TempDir()
	testkit.NoError(t, os.CopyFS(filepath.Join(from, "versions"), os.DirFS(filepath.Join(earlier.Out, "versions"))))
	chosen := slices.Max(must(saved.Versions(t.Context(), from))(t))
	earlier.move(table(t, "binary", 500, 2))
	earlier.start().awaitExamples(2500)
	earlier.stop()
	rows := table(t, "binary", 200, 5)
	want := predictions(t, earlier.predictor(t), rows)

	f := newFollower(t)
	note := f.Observer.Note
	f.Observer.Note = func(line string) {
		note(line)
		if !strings.HasPrefix(line, "going on from version") {
			return
		}
		pruned := filepath.Join(from, versions.Path(chosen))
		if err := errors.Join(os.RemoveAll(from), os.Rename(earlier.Out, from), os.Remove(pruned)); err != nil {
			t.Error(err)
		}
	}
	f.startFrom(from).awaitExamples(0)
	f.stop()
	if !slices.EqualFunc(predictions(t, f.predictor(t), rows), want, slices.Equal) {
		t.Error("the warm start lacks the scores of the latest version")
	}
	if said := f.said(); !strings.Contains(said, "can no longer be read") || !strings.Contains(said, "state is carried over") {
		t.Errorf("the job said:\n%s", said)
	}
}

func TestTrainingGoesOnWhileS3TakesNoVersions(t *testing.T) {
	// The server's settings are those of the whole process, so it is started before any test runs beside this one.
	out := s3test.Folder(t)
	t.Parallel()
	var down atomic.Bool
	f := newFollower(t)
	f.Out = out + "?endpoint=" + s3test.Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if down.Load() && strings.Contains(r.URL.String(), "versions") {
			s3test.Refuse(w, r, http.StatusServiceUnavailable, "SlowDown")
			return
		}
		server.ServeHTTP(w, r)
	})
	f.cluster.Out = f.Out
	f.move(table(t, "binary", 2000, 1))
	f.start().awaitExamples(2000)

	down.Store(true)
	f.move(table(t, "binary", 500, 2))
	f.await("the outage is reported", func(s train.Stream) bool { return s.Examples == 2500 && s.PublishError != "" })
	down.Store(false)
	latest := f.awaitExamples(2500).Published.Version
	f.await("the report is withdrawn", func(s train.Stream) bool { return s.PublishError == "" })
	if number, passedOver := f.predictor(t).Version(); number != latest || passedOver != nil {
		t.Errorf("the job has published version %d, and version %d is loaded: %v", latest, number, passedOver)
	}
	f.stop()
}
