package dataset

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/codec"
)

// journalVersion changes with the form of any stage's state, and with any rule that a task follows.
// A journal of another version is left aside, and the scan begins again.
const journalVersion = 2

const (
	// A journal is saved every savePause, or less often if saving would otherwise take more than one part in saveShare of the time.
	savePause, saveShare = time.Second, 20
	// lastSave bounds the saving of the journal once the scan has been stopped.
	lastSave = 5 * time.Second
	// mostJournalBytes leaves room for the journal's keys in a stored value.
	mostJournalBytes = codec.MaxValueBytes - 1<<20
	// Progress is noted at most every notePause.
	notePause = 10 * time.Second
)

// Journal is how far an unfinished scan has come. It is plain data.
type Journal struct {
	Version int
	Stages  []stageRecord
}

// stageRecord is the merged results of the first tasks of a stage.
type stageRecord struct {
	// Key is a hash of the stage's setup and tasks, so it covers the options and the files' stamps.
	Key   []byte
	Done  int
	State []byte
	// plain stands for State until the journal is next saved. The last stage's never is, and so is never compressed.
	plain []byte `cbor:"-"`
}

// stage is one pass over some files, whose results are merged into a state.
type stage[S any] struct {
	// what names the work for a person.
	what  string
	setup *Setup
	tasks []Task
	// merge takes each result in order. If it fails, it must have changed nothing, unless the data is at fault.
	merge func(task int, r Result) error
	// state returns all that was merged so far, and restore takes it back.
	state   func() S
	restore func(S) error
}

// run does those of the stage's tasks that no earlier run has done.
func (st stage[S]) run(ctx context.Context, s *Scanner) error {
	if s.Save == nil {
		return s.gather(ctx, st.setup, st.tasks, st.merge)
	}
	record, err := st.resume(s)
	if err != nil {
		return err
	}
	s.journal = Journal{Version: journalVersion, Stages: append(s.journal.Stages, record)}
	first, done := record.Done, record.Done
	if first == len(st.tasks) {
		return nil
	}
	began := time.Now()
	nextSave, nextNote := began.Add(savePause), began.Add(notePause)
	err = s.gather(ctx, st.setup, st.tasks[first:], func(i int, r Result) error {
		if err := st.merge(first+i, r); err != nil {
			return err
		}
		done++
		now := time.Now()
		if now.After(nextNote) && done < len(st.tasks) {
			s.note("%s: %d%%", st.what, 100*done/len(st.tasks))
			nextNote = now.Add(max(notePause, now.Sub(began)/10))
		}
		if now.Before(nextSave) {
			return nil
		}
		err := st.save(ctx, s, done)
		nextSave = time.Now().Add(max(savePause, saveShare*time.Since(now)))
		return err
	})
	if err == nil && len(st.tasks) > 1 {
		return st.record(s, done)
	}
	if err != nil && ctx.Err() != nil {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSave)
		defer cancel()
		// If this fails, the next run only has more to do.
		_ = st.save(closing, s, done)
	}
	return err
}

// resume restores what an earlier run has recorded of the stage.
func (st stage[S]) resume(s *Scanner) (stageRecord, error) {
	key, err := st.key()
	if err != nil {
		return stageRecord{}, err
	}
	earlier := s.Earlier.find(key)
	if earlier == nil || earlier.Done == 0 {
		return stageRecord{Key: key}, nil
	}
	record := *earlier
	state, err := Unpack[S](record.State)
	if err != nil {
		return record, fmt.Errorf("the stored progress of the scan is damaged: %w", err)
	}
	if record.Done < len(st.tasks) {
		s.note("%s: going on after %d of %d parts, which an earlier start has done", st.what, record.Done, len(st.tasks))
	}
	return record, st.restore(state)
}

func (st stage[S]) key() ([]byte, error) {
	sum := sha256.New()
	data, err := codec.Encode(st.setup)
	sum.Write(data)
	for i := 0; i < len(st.tasks) && err == nil; i++ {
		data, err = codec.Encode(st.tasks[i])
		sum.Write(data)
	}
	return sum.Sum(nil), err
}

// record notes in the scanner's journal that the stage has merged some tasks.
func (st stage[S]) record(s *Scanner, done int) error {
	record := &s.journal.Stages[len(s.journal.Stages)-1]
	if record.Done == done {
		return nil
	}
	plain, err := codec.EncodeAnySize(st.state())
	if err == nil {
		record.Done, record.State, record.plain = done, nil, plain
	}
	return err
}

func (st stage[S]) save(ctx context.Context, s *Scanner, done int) error {
	if err := st.record(s, done); err != nil {
		return err
	}
	if err := s.journal.pack(); err != nil {
		return err
	}
	journal := s.withEarlier()
	if journal.size() > mostJournalBytes {
		// The scan can still end well. It only could not go on from here after a stop.
		return nil
	}
	return s.Save(ctx, journal)
}

// withEarlier returns the journal, and as far as there is room the earlier run's stages that this one has not come to yet.
func (s *Scanner) withEarlier() Journal {
	const room = 32 << 20
	journal := Journal{Version: journalVersion, Stages: slices.Clone(s.journal.Stages)}
	if s.Earlier.Version != journalVersion {
		return journal
	}
	for _, r := range s.Earlier.Stages {
		if r.Done > 0 && s.journal.find(r.Key) == nil && journal.size()+len(r.State) <= room {
			journal.Stages = append(journal.Stages, r)
		}
	}
	return journal
}

// pack gives each stage its State.
func (j Journal) pack() error {
	for i := range j.Stages {
		r := &j.Stages[i]
		if r.plain == nil {
			continue
		}
		packed, err := compress(r.plain)
		if err != nil {
			return err
		}
		r.State, r.plain = packed, nil
	}
	return nil
}

func (j Journal) size() (bytes int) {
	for _, r := range j.Stages {
		bytes += len(r.State)
	}
	return bytes
}

// find returns the stage with a key, or nil.
func (j Journal) find(key []byte) *stageRecord {
	i := slices.IndexFunc(j.Stages, func(r stageRecord) bool { return bytes.Equal(r.Key, key) })
	if i < 0 || j.Version != journalVersion {
		return nil
	}
	return &j.Stages[i]
}

func (s *Scanner) note(format string, args ...any) {
	if s.Note != nil {
		s.Note(fmt.Sprintf(format, args...))
	}
}
