package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/source"
)

const (
	// A sample ends after sampleRows records, or once they have sampleBytes.
	sampleRows, sampleBytes = 100_000, 64 << 20
	// A topic that has hopelessRows records and no row among them is given up. Fewer may be someone's first try of a producer.
	hopelessRows = 100
)

var sampleFormats = []source.Format{source.JSONL, source.TFRecord}

func sampleName(format source.Format) string { return "kafka/sample." + string(format) }

// sample is the oldest rows of a topic. It has a cursor of its own.
type sample struct {
	cursor cursor
	ahead  *backlog
	reader *reader
	// files has the rows of each format as a file would, and rows counts them.
	files map[source.Format][]byte
	rows  map[source.Format]int
	// records and bytes include the records that are no rows, and firstBad names the first of those.
	records, bytes int
	firstBad       *dataset.RowError
	// written is what records was when the file was last written.
	written int
}

func (s *sample) full() bool { return s.records >= sampleRows || s.bytes >= sampleBytes }

// format returns that of most rows.
func (s *sample) format() source.Format {
	if s.rows[source.TFRecord] > s.rows[source.JSONL] {
		return source.TFRecord
	}
	return source.JSONL
}

func (s *topicSource) Sample(ctx context.Context) ([]dataset.Listed, error) {
	if s.sample == nil {
		// A record that is lost before the job has begun is not the job's.
		lenient := s.config
		lenient.Options.LostRecords = "skip"
		s.sample = &sample{
			cursor: s.cursor, reader: &reader{config: lenient, topic: s.topic},
			files: map[source.Format][]byte{}, rows: map[source.Format]int{},
		}
	}
	defer s.setOutage(&s.seen.unusable, "")
	taken := s.sample
	for {
		if err := s.extendSample(ctx); err != nil {
			return nil, err
		}
		if len(taken.rows) > 0 {
			break
		}
		if taken.records >= hopelessRows || taken.full() {
			return nil, s.topic.unreadable("none of its first %d records is a row: %v", taken.records, taken.firstBad)
		}
		if taken.firstBad != nil {
			s.setOutage(&s.seen.unusable, fmt.Sprintf("no record so far is a row: %v", taken.firstBad))
		}
		if err := taken.ahead.awaitPoll(ctx); err != nil {
			return nil, err
		}
	}
	name := sampleName(taken.format())
	if taken.written < taken.records {
		if err := storage.Write(ctx, storage.Open(s.jobFolder), name, taken.files[taken.format()]); err != nil {
			return nil, fault.Unwritable(err)
		}
		taken.written = taken.records
	}
	return []dataset.Listed{{Path: storage.Join(s.jobFolder, name)}}, nil
}

// extendSample adds the records that the topic has now, until the sample is full.
func (s *topicSource) extendSample(ctx context.Context) error {
	taken := s.sample
	for !taken.full() {
		if err := s.refresh(ctx, &taken.ahead, taken.cursor, taken.reader.config.Options); err != nil {
			return err
		}
		ranges, change := taken.ahead.cut()
		if len(ranges) == 0 {
			taken.cursor = taken.cursor.after(change)
			return nil
		}
		if err := taken.add(ctx, ranges[0]); err != nil {
			taken.ahead = nil
			return err
		}
		taken.cursor = taken.cursor.after(change)
	}
	return nil
}

func (s *sample) add(ctx context.Context, r follow.Range) error {
	events, _, err := s.reader.events(ctx, r)
	if err != nil {
		return err
	}
	for _, e := range events {
		s.records++
		s.bytes += len(e.value)
		format, err := source.MessageFormat(e.value, source.Format(s.reader.config.Data.Format))
		if err == nil {
			s.files[format], err = source.AppendMessage(s.files[format], e.value, format)
		}
		if err != nil {
			s.firstBad = cmp.Or(s.firstBad, new(s.reader.badRow(e, err.Error())))
			continue
		}
		s.rows[format]++
	}
	return nil
}

// dropSample takes the users' rows out of the job's folder.
func (s *topicSource) dropSample(ctx context.Context) error {
	s.sample = nil
	for _, format := range sampleFormats {
		if err := storage.Open(s.jobFolder).Delete(ctx, sampleName(format)); err != nil {
			return fault.Unwritable(err)
		}
	}
	return nil
}
