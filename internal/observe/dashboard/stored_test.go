package dashboard

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
)

const every, timeout = 3 * time.Second, time.Second

func configOf(store storage.Store, generation uint64) Config {
	never := func(context.Context) (bool, error) { return false, nil }
	return Config{Store: store, Generation: generation, Every: every, Log: zap.NewNop(), Superseded: never}
}

func load(t *testing.T, store storage.Store) History {
	t.Helper()
	h, err := Load(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestVersion1OpensAndGoesOn(t *testing.T) {
	h := load(t, storage.Dir("testdata/v1"))
	loss := steps(h, "train", "loss")
	if len(loss) == 0 || h.Counts["restart"] != 2 || h.Events[0].Kind != "started" ||
		h.Spent.Computing <= 0 || h.Elapsed <= 0 || len(h.Throughput.Points) == 0 {
		t.Fatalf("the fixture reads as %+v", h)
	}
	r := loaded(h)
	r.Record("train/loss", 1e9, 0.5)
	if got := steps(r.History(), "train", "loss"); !slices.Equal(got, append(loss, 1e9)) {
		t.Errorf("the curve goes on as %v", got)
	}
}

func TestAFencedCoordinatorCannotHarmItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &storagetest.Memory{}
		old := NewRecorder(configOf(store, 1))
		old.Record("loss", 1, 1)
		time.Sleep(every + time.Second)
		next := NewRecorder(configOf(store, 2))
		next.Record("loss", 2, 1)
		next.Close(timeout)
		if names, _ := store.List(t.Context(), historyFolder); len(names) != 1 {
			t.Errorf("the files are %v, want the successor's alone", names)
		}
		// It has not noticed.
		old.Record("loss", 99, 1)
		old.Close(timeout)
		last := NewRecorder(configOf(store, 3))
		last.Record("loss", 3, 1)
		last.Close(timeout)
		if h := load(t, store); !slices.Equal(steps(h, "", "loss"), []int64{1, 2, 3}) || h.Elapsed != 4 {
			t.Errorf("the history is %+v", h)
		}
	})
}

func TestOneThatKnowsItIsFencedWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &storagetest.Memory{}
		told, asking := NewRecorder(configOf(store, 1)), configOf(store, 2)
		told.Record("loss", 1, 1)
		told.Close(0)
		asking.Superseded = func(context.Context) (bool, error) { return true, nil }
		NewRecorder(asking).Close(timeout)
		synctest.Wait()
		if names, _ := store.List(t.Context(), historyFolder); names != nil {
			t.Errorf("it wrote %v", names)
		}
	})
}

func TestAStoreThatHangsHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, started := make(chan struct{}), time.Now()
		defer close(release)
		r := NewRecorder(configOf(storagetest.Faulty{Store: &storagetest.Memory{}, Plan: func(storagetest.Op) storagetest.Fault {
			<-release
			return storagetest.Refuse
		}}, 1))
		r.Note("lost", "a worker", true)
		synctest.Wait()
		for step := range int64(2 * maxWaiting) {
			r.Record("loss", step, 1)
		}
		last := r.History().Series[0].Points
		r.Close(timeout)
		if time.Since(started) != timeout || len(r.unwritten) != maxWaiting || last[len(last)-1].Step != 2*maxWaiting-1 {
			t.Errorf("after %v, %d scalars wait and the curve ends at %v", time.Since(started), len(r.unwritten), last[len(last)-1])
		}
	})
}

func TestWritesGoOnAfterAnOutageThatIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &storagetest.Memory{}
		var mended atomic.Bool
		config := configOf(storagetest.Faulty{Store: store, Plan: func(storagetest.Op) storagetest.Fault {
			return map[bool]storagetest.Fault{false: storagetest.Refuse}[mended.Load()]
		}}, 1)
		core, logs := observer.New(zap.WarnLevel)
		config.Log = zap.New(core)
		r := NewRecorder(config)
		defer r.Close(0)
		r.Record("loss", 1, 1)
		time.Sleep(10 * every)
		mended.Store(true)
		time.Sleep(2 * every)
		if files, _ := store.List(t.Context(), "tensorboard"); len(files) != 1 || len(load(t, store).Series) != 1 || logs.Len() != 1 {
			t.Errorf("the event files are %v, and the log is %v", files, logs.All())
		}
	})
}

func TestAnOutageAtARestartLosesNoHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &storagetest.Memory{}
		first := NewRecorder(configOf(store, 1))
		first.Record("before", 1, 1)
		first.Close(timeout)
		var mended atomic.Bool
		second := NewRecorder(configOf(storagetest.Faulty{Store: store, Plan: func(storagetest.Op) storagetest.Fault {
			return map[bool]storagetest.Fault{false: storagetest.Refuse}[mended.Load()]
		}}, 2))
		second.Record("after", 2, 1)
		time.Sleep(10 * every)
		mended.Store(true)
		second.Close(time.Minute)
		if len(load(t, store).Series) != 2 {
			t.Errorf("the curves are %v", load(t, store).Series)
		}
	})
}

func TestAHistoryThatCannotBeReadIsNamedAndKept(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":2,"series":7}`: "format version 2", `{"version":1,"ser`: "damaged",
		`{}`: "damaged", `{"version":1,"series":[{"points":[[1,1]]}]}`: "damaged",
	} {
		store := &storagetest.Memory{}
		if err := storage.Write(t.Context(), store, historyName(1), []byte(text)); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(t.Context(), store); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
		NewRecorder(configOf(store, 2)).Close(time.Minute)
		if names, _ := store.List(t.Context(), historyFolder); len(names) != 2 {
			t.Errorf("after %s the files are %v", text, names)
		}
	}
}
