package dashboard

import (
	"context"
	"math"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/observe/tensorboard"
	"github.com/muster/muster/internal/storage"
)

const (
	// maxWaiting bounds the scalars that wait for an event file, and the changes that wait for the earlier history to load.
	maxWaiting = 100_000
	// A longer pause between two coordinators counts as a stop, and is left out of the elapsed time.
	longestRestart = time.Minute
)

// Config is what a [Recorder] needs.
type Config struct {
	Store      storage.Store
	Generation uint64
	// Every is the time between writes.
	Every time.Duration
	// Superseded reports whether a newer coordinator has taken over. It is called before each write.
	Superseded func(context.Context) (bool, error)
	Log        *zap.Logger
}

// Recorder keeps one generation's history. Only Close waits for the store, and all else is safe for concurrent use.
type Recorder struct {
	config  Config
	started time.Time
	// hurry asks for a write before the next one is due. It has room for one request.
	hurry         chan struct{}
	abort         context.CancelFunc
	closing, done chan struct{}

	mu      sync.Mutex
	history History
	// Changes wait in early until the earlier history is loaded. before is that history's elapsed time.
	loaded bool
	early  []func()
	before float64
	places map[[2]string]int
	// rolledBack holds the runs that have been rolled back in this generation.
	rolledBack map[string]bool
	unwritten  []tensorboard.Scalar
	dropped    bool
	gauge      gauge
}

// NewRecorder starts a recorder, which loads the earlier history in the background.
func NewRecorder(config Config) *Recorder {
	r := &Recorder{
		config: config, started: time.Now(),
		hurry: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
		places: map[[2]string]int{}, rolledBack: map[string]bool{},
	}
	r.gauge = gauge{at: r.started, counting: config.Generation == 1}
	var ctx context.Context
	ctx, r.abort = context.WithCancel(context.Background())
	go r.writeLoop(ctx)
	return r
}

func (r *Recorder) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.loaded:
		apply()
	case len(r.early) < maxWaiting:
		r.early = append(r.early, apply)
	default:
		r.dropped = true
	}
}

// adopt continues from an earlier history, and applies the changes that have waited for it.
func (r *Recorder) adopt(h History) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history, r.before, r.loaded = h, h.Elapsed, true
	if pause := r.started.Sub(h.Updated); pause > 0 && pause < longestRestart {
		r.before += pause.Seconds()
	}
	if _, ok := h.Throughput.end(); ok {
		r.history.Throughput.add(int64(1000*r.before), 0, curvePoints)
	}
	for i, s := range h.Series {
		r.places[[2]string{s.Run, s.Tag}] = i
	}
	for _, apply := range r.early {
		apply()
	}
	r.early = nil
}

// elapsed returns the job's running time in seconds at a moment. The caller holds mu.
func (r *Recorder) elapsed(at time.Time) float64 {
	return math.Round(1000*(r.before+at.Sub(r.started).Seconds())) / 1000
}

// Note adds an event to the timeline. One that is urgent is stored at once.
func (r *Recorder) Note(kind, message string, urgent bool) {
	now, message := time.Now(), clip(message, maxMessageBytes)
	r.change(func() {
		r.history.addEvent(Event{Time: now.UTC().Truncate(time.Millisecond), Elapsed: r.elapsed(now), Kind: kind, Message: message})
	})
	if urgent {
		r.writeSoon()
	}
}

func (r *Recorder) writeSoon() {
	select {
	case r.hurry <- struct{}{}:
	default:
	}
}

// Record adds a value to a curve and to the event files. The name is the run and the tag, split at its last slash.
func (r *Recorder) Record(name string, step int64, value float64) {
	name = strings.Trim(clip(name, maxNameBytes), "/")
	if name == "" {
		name = "unnamed"
	}
	slash := strings.LastIndexByte(name, '/')
	s := tensorboard.Scalar{Run: name[:max(slash, 0)], Tag: name[slash+1:], Step: step, Value: value, Time: time.Now()}
	r.change(func() { r.add(s) })
}

func (r *Recorder) add(s tensorboard.Scalar) {
	h, key := &r.history, [2]string{s.Run, s.Tag}
	place, ok := r.places[key]
	if !ok {
		if place, ok = h.addSeries(s.Run, s.Tag); !ok {
			r.dropped = true
			return
		}
		r.places[key] = place
	}
	series := &h.Series[place]
	// A run is rolled back only once. A second cut would drop what its other curves have recorded since the first.
	reached, _ := series.end()
	if !r.rolledBack[s.Run] && h.rollBack(series, s.Step) {
		r.rolledBack[s.Run], s.Rollback = true, true
		for _, run := range h.rollBackScores(s.Run, reached, s.Step) {
			r.queue(tensorboard.Scalar{Run: run, Step: s.Step + 1, Time: s.Time, Rollback: true})
		}
	}
	// This leaves out NaN too.
	if math.Abs(s.Value) <= math.MaxFloat32 {
		series.add(s.Step, s.Value, h.room())
	}
	r.queue(s)
}

// queue keeps a scalar for the event files. It needs the lock.
func (r *Recorder) queue(s tensorboard.Scalar) {
	if len(r.unwritten) >= maxWaiting {
		r.dropped = true
		return
	}
	r.unwritten = append(r.unwritten, s)
	if len(r.unwritten) == maxWaiting/4 {
		r.writeSoon()
	}
}

// History returns a copy, as of now.
func (r *Recorder) History() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h, now := r.history.clone(), time.Now()
	h.Elapsed, h.Updated = r.elapsed(now), now.UTC().Truncate(time.Millisecond)
	return h
}
