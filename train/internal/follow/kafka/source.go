package kafka

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/wait"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
)

// startFile holds the offsets that kafka.start stood for when the job first reached the topic, until the job's cursor does.
const startFile = "kafka/start.json"

// topicSource is a topic and a job's place in it.
type topicSource struct {
	config    Config
	topic     *topic
	jobFolder string
	note      func(line string)

	// ahead is nil after a failure. It is ahead of the cursor by the offered change, until that is applied.
	ahead   *backlog
	offered []byte
	sample  *sample
	// tidied says that the files of a new job have been deleted.
	tidied bool

	stopWatching context.CancelFunc
	watching     sync.WaitGroup

	// mu guards the rest, which Describe reads. The cursor's map is replaced, and never changed.
	mu     sync.Mutex
	cursor cursor
	seen   observed
}

// Open returns a source whose cursor is before the first record. It is for the coordinator. Its sample is kept in the job's folder.
func Open(ctx context.Context, config Config, jobFolder string, note func(line string)) (follow.Source, error) {
	t, err := connect(config)
	if err != nil {
		return nil, err
	}
	s := &topicSource{config: config, topic: t, jobFolder: jobFolder, note: note, cursor: cursor{Version: version}}
	ctx, s.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	s.watching.Go(func() { s.watch(ctx) })
	return s, nil
}

func (s *topicSource) Close() error {
	s.stopWatching()
	s.watching.Wait()
	s.topic.close()
	if s.sample == nil {
		return nil
	}
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	return s.dropSample(ctx)
}

func (s *topicSource) Apply(stored []byte) error {
	change, err := decode[cursor](stored)
	if err != nil {
		return err
	}
	if change.begun() && change.Topic != s.topic.name {
		return fault.Because(fault.Incompatible, codes.FailedPrecondition,
			"the folder holds another job: it follows the topic %s, not %s. Resume with what it had, or use another folder",
			change.Topic, s.topic.name)
	}
	if bytes.Equal(stored, s.offered) {
		for _, problem := range change.Problems {
			s.note(problem)
		}
	} else {
		s.ahead = nil
	}
	s.offered = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cursor = s.cursor.after(change)
	return nil
}

func (s *topicSource) Snapshot() ([]byte, error) { return encode(s.cursor), nil }

func (s *topicSource) Restore(snapshot []byte) error {
	s.mu.Lock()
	s.cursor, s.offered = cursor{Version: version}, nil
	s.mu.Unlock()
	return s.Apply(snapshot)
}

func (s *topicSource) Next(ctx context.Context, _ *feature.Encoding) (follow.Arrival, error) {
	if err := s.tidy(ctx); err != nil {
		return follow.Arrival{}, err
	}
	if s.offered != nil {
		s.ahead, s.offered = nil, nil
	}
	for {
		if err := s.refresh(ctx, &s.ahead, s.cursor, s.config.Options); err != nil {
			return follow.Arrival{}, err
		}
		s.observe(s.ahead)
		ranges, change := s.ahead.cut()
		if len(change.Places) > 0 {
			s.offered = encode(change)
			return follow.Arrival{Ranges: ranges, Change: s.offered}, nil
		}
		if err := s.ahead.awaitPoll(ctx); err != nil {
			return follow.Arrival{}, err
		}
	}
}

// refresh fills the backlog beyond a cursor. It makes a new one if there is none, after a failure, and when partitions were added.
func (s *topicSource) refresh(ctx context.Context, ahead **backlog, from cursor, options Options) error {
	failing := func(why string) { s.setOutage(&s.seen.fetchOutage, why) }
	defer failing("")
	return s.topic.outlast(ctx, !s.cursor.begun(), failing, func() (err error) {
		if *ahead == nil || len((*ahead).lanes) < s.partitions() {
			*ahead, err = s.attach(ctx, from, options)
		}
		if err == nil {
			err = (*ahead).fill(ctx)
		}
		if err != nil {
			*ahead = nil
		}
		return err
	})
}

func (s *topicSource) attach(ctx context.Context, from cursor, options Options) (b *backlog, err error) {
	if !from.begun() {
		if from.Places, err = s.start(ctx); err != nil {
			return nil, err
		}
	}
	return attach(ctx, s.topic, options, from)
}

// start returns where a new job starts, or nothing for the earliest records. It stores what it finds, as otherwise a coordinator that
// died before its first range would pass over the records that came meanwhile.
func (s *topicSource) start(ctx context.Context) (map[int32]position, error) {
	when, err := s.config.Options.startTime()
	if err != nil || when == earliestOffset {
		return nil, err
	}
	at, err := s.topic.locate(ctx)
	if err != nil {
		return nil, err
	}
	folder := storage.Open(s.jobFolder)
	stored, err := storage.Read(ctx, folder, startFile)
	if err == nil {
		earlier, err := decode[cursor](stored)
		if err != nil || earlier.Topic == s.topic.name && !at.replaces(earlier.TopicID) {
			return earlier.Places, err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Unwritable(err)
	}
	ends, err := s.topic.offsets(ctx, at, at.partitions(), latestOffset, readCommitted)
	if err != nil {
		return nil, err
	}
	firsts, err := s.topic.offsets(ctx, at, at.partitions(), when, readCommitted)
	if err != nil {
		return nil, err
	}
	found := cursor{Version: version, Topic: s.topic.name, TopicID: at.topicID(), Places: map[int32]position{}}
	for p, first := range firsts {
		if first < 0 {
			first = ends[p]
		}
		found.Places[p] = position{Next: first}
	}
	if err := storage.Write(ctx, folder, startFile, encode(found)); err != nil {
		return nil, fault.Unwritable(err)
	}
	return found.Places, nil
}

// tidy deletes what only a new job needs, which an earlier coordinator may have left.
func (s *topicSource) tidy(ctx context.Context) error {
	if s.tidied {
		return nil
	}
	if err := s.dropSample(ctx); err != nil || !s.cursor.begun() {
		return err
	}
	s.tidied = true
	if err := storage.Open(s.jobFolder).Delete(ctx, startFile); err != nil {
		return fault.Unwritable(err)
	}
	return nil
}

// watch asks for the partitions' ends, so that the status stays true while the trainer asks for no ranges.
func (s *topicSource) watch(ctx context.Context) {
	const every = time.Second
	away := false
	failing := func(why string) {
		away = true
		s.setOutage(&s.seen.watchOutage, why)
	}
	for ctx.Err() == nil {
		// Only Sample and Next end a job.
		err := s.topic.outlast(ctx, false, failing, func() error {
			at, err := s.topic.locate(ctx)
			if err != nil {
				return err
			}
			ends, err := s.topic.offsets(ctx, at, at.partitions(), latestOffset, readCommitted)
			if err == nil {
				s.observeEnds(ends)
			}
			return err
		})
		if err == nil && away {
			away = false
			s.setOutage(&s.seen.watchOutage, "")
			s.note("the brokers of " + s.topic.name + " answer again")
		}
		_ = wait.For(ctx, every)
	}
}
