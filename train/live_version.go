package train

import (
	"slices"
	"sync/atomic"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/overlay"
	"github.com/muster/muster/train/internal/saved"
)

// users counts those who use something. Once it has fallen to 0 it stays there.
type users struct{ count atomic.Int64 }

func newUsers() *users {
	u := &users{}
	u.count.Store(1)
	return u
}

// join reports false if the last user has left.
func (u *users) join() bool {
	for {
		count := u.count.Load()
		if count == 0 {
			return false
		}
		if u.count.CompareAndSwap(count, count+1) {
			return true
		}
	}
}

// leave reports whether the caller was the last user.
func (u *users) leave() bool { return u.count.Add(-1) == 0 }

// liveModel is a model that was opened whole, and the changes that later versions have made to it.
type liveModel struct {
	// base has the weights as they were opened. The users are the model's versions, and the watcher until it has made the first.
	base  *Predictor
	users *users

	heads           []feature.Head
	inputs, outputs []Column
	requests        requests
	ranking         *ranking

	// The rest is the watcher's alone. latest has the weights after so many steps of changes.
	latest weights
	step   uint32
	// overlays has an entry for each parameter, which is nil unless that is a table.
	overlays []*overlay.Table
	// readers has the versions that may still be in use, oldest first.
	readers []stepUsers
}

// stepUsers are the users of the version that has the weights of a step.
type stepUsers struct {
	step  uint32
	users *users
}

func newLiveModel(base *Predictor) *liveModel {
	enc := base.description.Encoding
	m := &liveModel{base: base, users: newUsers(), heads: enc.Heads(), requests: requests{enc: enc}, latest: base.weights}
	m.inputs, m.outputs, m.ranking = inputsOf(enc), outputsOf(m.heads), newRanking(base)
	m.overlays = make([]*overlay.Table, len(base.tables))
	for i, table := range base.tables {
		if index, isTable := table.(*saved.Index); isTable {
			m.overlays[i] = overlay.New(index, base.sizes[i])
		}
	}
	return m
}

func (m *liveModel) release() {
	if m.users.leave() {
		// This only frees a private copy. The interpreters are not the model's own, so they stay.
		_ = m.base.file.Close()
	}
}

// apply takes the changes of the next version. No version that is in use sees them.
func (m *liveModel) apply(changes []saved.Change) error {
	items, changes, err := m.base.description.ItemsAfter(m.latest.items, changes)
	if err != nil {
		return err
	}
	m.readers = slices.DeleteFunc(m.readers, func(r stepUsers) bool { return r.users.count.Load() == 0 })
	oldest := m.step
	if len(m.readers) > 0 {
		oldest = m.readers[0].step
	}
	next := newWeights(len(changes))
	next.items = items
	for i, change := range changes {
		switch table := m.overlays[i]; {
		case table != nil:
			table.Reclaim(oldest)
			next.tables[i] = table.Apply(change.Evicted, change.Keys, change.Values)
		case change.Values != nil:
			next.dense[i] = change.Values
		default:
			next.dense[i] = m.latest.dense[i]
		}
	}
	m.latest = next
	m.step++
	return nil
}

// liveVersion is one state of a model. Its users are its requests, and the [Live] while it is the current one.
type liveVersion struct {
	// number is the one that clients see.
	number    int64
	model     *liveModel
	predictor *Predictor
	users     *users

	// ranker is nil until the vectors of the items have been computed. Whoever does that holds a token in computing.
	ranker    atomic.Pointer[Recommender]
	computing chan struct{}
}

// newVersion returns the model as it is now. The caller is its one user.
func (m *liveModel) newVersion(number int64) *liveVersion {
	base := m.base
	p := &Predictor{
		dir: base.dir, description: base.description, weights: m.latest, sizes: base.sizes,
		scorers: base.scorers, module: base.module, file: base.file,
	}
	v := &liveVersion{number: number, model: m, predictor: p, users: newUsers(), computing: make(chan struct{}, 1)}
	m.users.join()
	m.readers = append(m.readers, stepUsers{m.step, v.users})
	return v
}

func (v *liveVersion) release() {
	if v.users.leave() {
		v.model.release()
	}
}
