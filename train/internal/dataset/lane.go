package dataset

import (
	"errors"
	"io"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// lane is one of the parallel parts of a scan. It parses a chunk of rows, checks them and shows them to a watcher, none of which depends
// on the order of the chunks.
type lane struct {
	file    source.File
	parser  source.Parser
	record  source.Record
	watcher *feature.Watcher
	encoder *feature.Encoder
	encoded feature.Rows

	// done is nil unless the lane was started. Once it closes, offsets has the good rows and failures the others.
	done     chan struct{}
	offsets  []int64
	failures []error
}

func newLane(learner *feature.Learner) *lane {
	if learner == nil {
		return &lane{}
	}
	return &lane{watcher: learner.NewWatcher()}
}

func (l *lane) begin(file source.File, enc *feature.Encoding) (err error) {
	if enc != nil && file.Layout != l.file.Layout {
		l.encoder, err = feature.NewEncoder(enc, file, true)
	}
	l.file = file
	return err
}

// next reads a good row, or returns an error as [source.Parser.Next] does.
func (l *lane) next() error {
	if err := l.parser.Next(&l.record); err != nil {
		return err
	}
	if l.encoder != nil {
		l.encoded.Reset()
		if cause := l.encoder.Append(&l.encoded, &l.record); cause != "" {
			return &RowError{Path: l.file.Path, Line: l.record.Line, Cause: cause}
		}
	}
	if l.watcher != nil {
		l.watcher.Watch(&l.record)
	}
	return nil
}

// start reads all that the parser holds, in a goroutine, unless more than maxBad rows are bad.
func (l *lane) start(maxBad int64) {
	if l.encoder == nil {
		l.parser.Skim(l.watcher.Needs())
	}
	l.done, l.offsets, l.failures = make(chan struct{}), l.offsets[:0], l.failures[:0]
	go func() {
		defer close(l.done)
		for int64(len(l.failures)) <= maxBad {
			err := l.next()
			if err == nil {
				l.offsets = append(l.offsets, l.record.Offset)
				continue
			} else if errors.Is(err, io.EOF) {
				return
			}
			l.failures = append(l.failures, err)
			if _, bad := errors.AsType[*RowError](err); !bad {
				return
			}
		}
	}()
}

// wait lets the lane finish, and reports whether it had been started.
func (l *lane) wait() bool {
	if l.done == nil {
		return false
	}
	<-l.done
	l.done = nil
	return true
}
