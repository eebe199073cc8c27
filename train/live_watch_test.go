package train_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/train/internal/saved/savedtest"
)

// drifter publishes versions of a trained model whose weights change at random.
type drifter struct {
	t      testing.TB
	dir    string
	model  *saved.Model
	random *rand.Rand
	// now has the weights of the last version. A dense variable is under the key 0.
	now  []map[uint64][]float32
	last *saved.Version
}

func newDrifter(t testing.TB, trained, dir string) *drifter {
	d := &drifter{t: t, dir: dir, model: must(saved.Open(t.Context(), trained))(t), random: rand.New(rand.NewPCG(5, 6))}
	t.Cleanup(func() { d.model.Close() })
	for range d.model.Weights {
		d.now = append(d.now, map[uint64][]float32{})
	}
	d.change(1, 0)
	return d
}

// change gives new values to a share of the rows and of the dense variables, and evicts another share of the rows.
func (d *drifter) change(changed, evicted float64) []saved.Change {
	changes := make([]saved.Change, len(d.now))
	jittered := func(values []float32) []float32 {
		values = slices.Clone(values)
		for i := range values {
			values[i] *= 0.5 + d.random.Float32()
		}
		return values
	}
	for i, w := range d.model.Weights {
		c := &changes[i]
		if len(w.Keys) == 0 && d.random.Float64() < 2*changed {
			c.Values = jittered(w.Values)
			d.now[i][0] = c.Values
		}
		for row, key := range w.Keys {
			switch chance, width := d.random.Float64(), len(w.Values)/len(w.Keys); {
			case chance < changed:
				d.now[i][key] = jittered(w.Values[row*width:][:width])
				c.Keys, c.Values = append(c.Keys, key), append(c.Values, d.now[i][key]...)
			case chance < changed+evicted:
				delete(d.now[i], key)
				c.Evicted = append(c.Evicted, key)
			}
		}
	}
	return changes
}

func (d *drifter) weights() []saved.Weights {
	all := make([]saved.Weights, len(d.now))
	for i, rows := range d.now {
		for _, key := range slices.Sorted(maps.Keys(rows)) {
			all[i].Values = append(all[i].Values, rows[key]...)
			if len(d.model.Weights[i].Keys) > 0 {
				all[i].Keys = append(all[i].Keys, key)
			}
		}
	}
	return all
}

// chain begins a new one, as a job does at its start and after a rollback.
func (d *drifter) chain(number int64) *saved.Version {
	d.change(0.3, 0.1)
	d.last = savedtest.Full(d.t, d.dir, number, d.model.Description, d.weights())
	return d.last
}

func (d *drifter) delta() *saved.Version {
	d.last = savedtest.Delta(d.t, d.dir, d.last, d.change(0.3, 0.1), nil)
	return d.last
}

func (d *drifter) deltaWithCopy() *saved.Version {
	changes := d.change(0.3, 0.1)
	d.last = savedtest.Delta(d.t, d.dir, d.last, changes, d.weights())
	return d.last
}

// reference returns the last version as a predictor that has seen no delta.
func (d *drifter) reference() *train.Predictor {
	dir := d.t.TempDir()
	savedtest.Full(d.t, dir, 1, d.model.Description, d.weights())
	p := must(train.Load(d.t.Context(), dir))(d.t)
	d.t.Cleanup(func() { p.Close() })
	return p
}

// unseen publishes some versions in a copy of the folder. It returns the function that brings them over, manifests last.
func (d *drifter) unseen(publish func(copied string)) (show func()) {
	dir := d.dir
	d.dir = d.t.TempDir()
	copied := d.dir
	publish(copied)
	d.dir = dir
	return func() {
		from, to := storage.Open(copied), storage.Open(dir)
		names := must(from.List(d.t.Context(), versions.Folder))(d.t)
		for _, name := range slices.Backward(names) {
			testkit.NoError(d.t, storage.Write(d.t.Context(), to, name, must(storage.Read(d.t.Context(), from, name))(d.t)))
		}
	}
}

// spoilFile changes a file's last byte but one, so a second call repairs it.
func spoilFile(t *testing.T, dir, name string) {
	content := must(storage.Read(t.Context(), storage.Open(dir), name))(t)
	content[len(content)-2] ^= 1
	testkit.NoError(t, storage.Write(t.Context(), storage.Open(dir), name, content))
}

var shopRequest = [][]string{shopColumns, shopRow(1, 2, 0), shopRow(4, 3, 1), shopRow(7, 5, 0), shopRow(11, 7, 1), shopRow(40, 0, 1)}

func trainedShop(t *testing.T, kind string) string {
	r := shopTrial(t, kind, false)
	r.Config.Train.Epochs = 1
	r.run(t)
	return r.Out
}

func valuesBy(t testing.TB, p *train.Predictor, cells [][]string) (values []float64) {
	for _, prediction := range must(p.Predict(cells[0], cells[1:]))(t) {
		if prediction.Labels != nil {
			prediction = prediction.Labels[0]
		}
		values = append(values, prediction.Value)
	}
	return values
}

func awaitState(t *testing.T, l *train.Live, version int64, problem string) train.LiveState {
	t.Helper()
	var s train.LiveState
	defer func() {
		if t.Failed() {
			t.Logf("the state is %+v", s)
		}
	}()
	jobtest.Eventually(t, fmt.Sprintf("version %d with the problem %q", version, problem), func() bool {
		s = l.State()
		return s.Version == version && strings.Contains(s.Problem, problem) && (problem == "") == (s.Problem == "")
	})
	return s
}

func wantServed(t *testing.T, l *train.Live, version int64, problem string, p *train.Predictor) train.LiveState {
	t.Helper()
	s := awaitState(t, l, version, problem)
	answer := must(l.Score(t.Context(), textColumns(shopRequest)))(t)
	if want := valuesBy(t, p, shopRequest); answer.Version != version || !slices.Equal(answer.Columns[0].Floats, want) {
		t.Fatalf("version %d scores %v, and version %d should score %v", answer.Version, answer.Columns[0].Floats, version, want)
	}
	return s
}

// answers keeps what concurrent clients were told by each version.
type answers struct {
	mu   sync.Mutex
	seen map[int64][]train.Column
}

// keepAsking calls ask from several goroutines until stop is called. All the answers of one version must be equal.
func keepAsking(t *testing.T, ask func() (train.Scores, error)) (a *answers, stop func()) {
	a = &answers{seen: map[int64][]train.Column{}}
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range 3 {
		clients.Go(func() {
			for last := int64(0); ctx.Err() == nil; {
				answer, err := ask()
				a.mu.Lock()
				earlier := a.seen[answer.Version]
				a.seen[answer.Version] = answer.Columns
				a.mu.Unlock()
				if err != nil || answer.Version < last || earlier != nil && !reflect.DeepEqual(earlier, answer.Columns) {
					t.Errorf("after version %d came %+v and %v, where that version had said %+v", last, answer, err, earlier)
					return
				}
				last = answer.Version
				// On few cores the watcher would otherwise wait for the end of each client's turn.
				runtime.Gosched()
			}
		})
	}
	stop = func() {
		cancel()
		clients.Wait()
	}
	t.Cleanup(stop)
	return a, stop
}

func (a *answers) await(t *testing.T, version int64) (columns []train.Column) {
	t.Helper()
	jobtest.Eventually(t, fmt.Sprint("an answer of version ", version), func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		columns = a.seen[version]
		return columns != nil || t.Failed()
	})
	if t.Failed() {
		t.FailNow()
	}
	return columns
}

func TestEachAnswerIsThatOfTheVersionThatItNames(t *testing.T) {
	d := newDrifter(t, trainedShop(t, "fm"), t.TempDir())
	d.chain(1)
	l := watched(t, d.dir, train.WatchOptions{})
	d.delta()
	awaitState(t, l, 2, "")
	slow, freed, release := train.HoldVersion(l)
	wantOfSlow := valuesBy(t, d.reference(), shopRequest)

	users := [][]string{{"user", "device"}, {"u3", "d1"}}
	scores, stopScoring := keepAsking(t, func() (train.Scores, error) { return l.Score(t.Context(), textColumns(shopRequest)) })
	lists, stopRanking := keepAsking(t, func() (train.Scores, error) { return l.Recommend(t.Context(), textColumns(users), 1, nil) })
	for number := int64(3); number <= 20; number++ {
		switch number {
		case 6:
			d.deltaWithCopy()
		case 10:
			d.chain(number)
		default:
			d.delta()
		}
		p := d.reference()
		if got, want := scores.await(t, number)[0].Floats, valuesBy(t, p, shopRequest); !slices.Equal(got, want) {
			t.Fatalf("version %d scores %v, want %v", number, got, want)
		}
		best := must(must(p.Recommender(t.Context(), ""))(t).Recommend(t.Context(), users[0], users[1:], 1, nil))(t)[0][0]
		if got := lists.await(t, number); got[2].Text[0] != best.Item || got[3].Floats[0] != float64(best.Score) {
			t.Fatalf("version %d recommends %+v, want %+v", number, got, best)
		}
	}
	stopScoring()
	stopRanking()

	if got := valuesBy(t, slow, shopRequest); freed() || !slices.Equal(got, wantOfSlow) {
		t.Errorf("a request that began at version 2 scores %v, want %v", got, wantOfSlow)
	}
	release()
	jobtest.Eventually(t, "the first model to be freed", freed)
	if s := awaitState(t, l, 20, ""); s.Loaded != 20 || s.Refused != 0 || s.Examples != 2000 || !s.At.Equal(d.last.At) {
		t.Errorf("the state is %+v", s)
	}
	_, freed, release = train.HoldVersion(l)
	release()
	testkit.NoError(t, l.Close())
	if _, err := l.Score(t.Context(), nil); err == nil || !freed() {
		t.Errorf("after Close the error is %v, and the model is freed: %v", err, freed())
	}
}

func TestDamagedVersionsArePassedOverUntilTheyAreCured(t *testing.T) {
	t.Parallel()
	d := newDrifter(t, trainedShop(t, "deepfm"), t.TempDir())
	d.chain(1)
	d.delta()
	good := d.reference()
	core, logged := observer.New(zap.WarnLevel)
	l := watched(t, d.dir, train.WatchOptions{Log: zap.New(core)})
	_, freed, release := train.HoldVersion(l)
	release()

	var bad string
	d.unseen(func(dir string) {
		bad = d.delta().Changes[0].Path()
		spoilFile(t, dir, bad)
		d.delta()
	})()
	wantServed(t, l, 2, bad, good)
	d.delta()
	wantServed(t, l, 2, "version 5 was passed over", good)
	// A server that starts now takes the newest version that opens.
	late := watched(t, d.dir, train.WatchOptions{})
	if s := late.State(); s.Version != 2 || s.Refused != 3 || !strings.Contains(s.Problem, bad) {
		t.Errorf("at the start the state is %+v", s)
	}
	testkit.NoError(t, late.Close())
	_, err := train.Watch(t.Context(), d.dir, train.WatchOptions{Version: 4})
	wantFailure(t, err, fault.BadModel, bad)

	spoilFile(t, d.dir, bad)
	if s := wantServed(t, l, 5, "", d.reference()); s.Refused != 3 || logged.Len() != 1 || freed() {
		t.Errorf("after a repair the state is %+v, the log has %v, and the model was opened anew: %v", s, logged.All(), freed())
	}

	// A later full copy makes a missing file needless.
	good = d.reference()
	d.unseen(func(dir string) { testkit.NoError(t, os.Remove(filepath.Join(dir, d.delta().Changes[0].Path()))) })()
	wantServed(t, l, 5, "is missing", good)
	d.deltaWithCopy()
	good = d.reference()
	wantServed(t, l, 7, "", good)

	// So does a new chain, after half a manifest and after a chain whose copy is damaged.
	testkit.NoError(t, storage.Write(t.Context(), storage.Open(d.dir), versions.Path(8), []byte(`{"version":1,"crc`)))
	wantServed(t, l, 7, "version 8 was passed over", good)
	d.unseen(func(dir string) { spoilFile(t, dir, d.chain(9).Full[0].Path()) })()
	d.delta()
	testkit.WantText(t, "the problem", wantServed(t, l, 7, "version 10 was passed over", good).Problem, d.last.Full[0].Path())
	d.chain(11)
	if s := wantServed(t, l, 11, "", d.reference()); s.Refused != 7 || logged.Len() != 4 {
		t.Errorf("the state is %+v, and the log has %v", s, logged.All())
	}

	pinned := watched(t, d.dir, train.WatchOptions{Version: 7})
	d.delta()
	awaitState(t, l, 12, "")
	wantServed(t, pinned, 7, "", good)
	_, err = train.Watch(t.Context(), d.dir, train.WatchOptions{Version: 99})
	wantFailure(t, err, fault.BadModel, "has no version 99: it has those from 1 to 12")
}

func TestALiveModelOutlastsWhatHappensToItsFolder(t *testing.T) {
	t.Parallel()
	first, second, dir := trainedShop(t, "fm"), trainedShop(t, "linear"), filepath.Join(t.TempDir(), "job")
	l := watched(t, dir, train.WatchOptions{})
	if _, err := l.Score(t.Context(), nil); !errors.Is(err, train.ErrNoVersion) || !strings.Contains(l.State().Problem, "does not exist") {
		t.Errorf("got %v in the state %+v", err, l.State())
	}
	testkit.NoError(t, os.Mkdir(dir, 0o777))
	awaitState(t, l, 0, "neither a job nor a model")
	testkit.NoError(t, os.CopyFS(filepath.Join(dir, "records"), os.DirFS(filepath.Join(first, "records"))))
	awaitState(t, l, 0, "has neither finished nor published")

	d := newDrifter(t, first, dir)
	d.chain(1)
	wantServed(t, l, 1, "", d.reference())
	// The versions in between are pruned before they are seen.
	d.unseen(func(dir string) {
		for _, v := range []*saved.Version{d.delta(), d.delta()} {
			testkit.NoError(t, os.Remove(filepath.Join(dir, versions.Path(v.Number))))
		}
		d.deltaWithCopy()
	})()
	good := d.reference()
	wantServed(t, l, 4, "", good)

	wipe := func() { testkit.NoError(t, os.Rename(dir, filepath.Join(t.TempDir(), "old"))) }
	wipe()
	wantServed(t, l, 4, "no longer holds a model", good)
	d = newDrifter(t, second, dir)
	d.chain(1)
	wantServed(t, l, 5, "", d.reference())
	d.delta()
	good = d.reference()
	wantServed(t, l, 6, "", good)

	// A finished model comes in one step, as a job's does.
	finish := func(from string, damage func(dir string)) *train.Predictor {
		draft := filepath.Join(t.TempDir(), "draft")
		testkit.NoError(t, os.CopyFS(filepath.Join(draft, "model"), os.DirFS(filepath.Join(from, "model"))))
		damage(draft)
		wipe()
		testkit.NoError(t, os.Rename(draft, dir))
		p := must(train.Load(t.Context(), from))(t)
		t.Cleanup(func() { p.Close() })
		return p
	}
	good = finish(first, func(string) {})
	wantServed(t, l, 7, "", good)
	next := finish(second, func(dir string) { spoilFile(t, dir, "model/model.safetensors") })
	wantServed(t, l, 7, "model.safetensors", good)
	_, err := train.Watch(t.Context(), dir, train.WatchOptions{})
	wantFailure(t, err, fault.BadModel, "model.safetensors")
	spoilFile(t, dir, "model/model.safetensors")
	if s := wantServed(t, l, 8, "", next); s.Refused != 1 || s.Loaded != 6 {
		t.Errorf("the state is %+v", s)
	}
	_, err = train.Watch(t.Context(), filepath.Join(dir, "model", "model.json"), train.WatchOptions{})
	wantFailure(t, err, fault.BadModel, "is not a folder")
	_, err = train.Watch(t.Context(), dir, train.WatchOptions{Version: 2})
	wantFailure(t, err, fault.BadModel, "only a job that follows a stream")
}

func TestALiveModelCatchesUpAfterItsStoreWasAway(t *testing.T) {
	d := newDrifter(t, trainedShop(t, "fm"), s3test.Folder(t))
	var away atomic.Bool
	endpoint := s3test.Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if away.Load() {
			// Unlike other failures, this one is not tried again for seconds.
			s3test.Refuse(w, r, http.StatusForbidden, "AccessDenied")
			return
		}
		server.ServeHTTP(w, r)
	})
	d.chain(1)
	l := watched(t, d.dir+"?endpoint="+endpoint, train.WatchOptions{})
	d.delta()
	good := d.reference()
	wantServed(t, l, 2, "", good)
	away.Store(true)
	awaitState(t, l, 2, "cannot be read")
	d.delta()
	d.delta()
	wantServed(t, l, 2, "cannot be read", good)
	away.Store(false)
	if s := wantServed(t, l, 4, "", d.reference()); s.Refused != 0 || s.Loaded != 3 {
		t.Errorf("the state is %+v", s)
	}
}
