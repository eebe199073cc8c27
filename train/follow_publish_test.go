package train_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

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
