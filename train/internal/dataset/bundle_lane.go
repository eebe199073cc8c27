package dataset

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

const (
	// A lane hands its rows on in chunks of about chunkBytes, and is at most chunksAhead ahead. That holds a usual split of text.
	chunkBytes, chunksAhead = 128 << 10, 16
	// mostEncoders bounds the encoders of data in which every file is written in its own way.
	mostEncoders = 8
	// A lane sees whether its context has ended after every so many rows.
	rowsBetweenChecks = 4096
)

// packedRows is some rows in a [rowFormat].
type packedRows struct {
	bytes []byte
	// ends has a 0, and then the end of each row.
	ends []int
}

var spareChunks = sync.Pool{New: func() any { return new(packedRows) }}

func (p *packedRows) reset()           { p.bytes, p.ends = p.bytes[:0], append(p.ends[:0], 0) }
func (p *packedRows) count() int       { return len(p.ends) - 1 }
func (p *packedRows) row(i int) []byte { return p.bytes[p.ends[i]:p.ends[i+1]] }

// add takes p's bytes with one more row appended.
func (p *packedRows) add(longer []byte) { p.bytes, p.ends = longer, append(p.ends, len(longer)) }

// lane reads and encodes some members of a bundle, one after another.
type lane struct {
	*Reader
	// chunks gives the rows, and no chunk has those of two members. If it closes early, err says why.
	chunks chan *packedRows
	err    error

	*coder
	// clock reads the current member's times, if the data is a period.
	clock  *fileClock
	record source.Record
}

// coder is what a lane leaves to a later one: memory, and encoders that remember common cells.
type coder struct {
	encoders map[int]*feature.Encoder
	buffer   source.Buffer
	row      feature.Rows
}

func newLane(r *Reader) *lane {
	c, ok := r.spareCoders.Get().(*coder)
	if !ok {
		c = &coder{encoders: map[int]*feature.Encoder{}}
	}
	return &lane{Reader: r, chunks: make(chan *packedRows, chunksAhead), coder: c}
}

// run reads the member numbered first, and those that follow it at a step.
func (l *lane) run(ctx context.Context, members []Member, first, step int) {
	defer close(l.chunks)
	for i := first; i < len(members) && l.err == nil; i += step {
		l.err = l.read(ctx, members[i])
	}
	l.end()
}

func (l *lane) end() { l.spareCoders.Put(l.coder) }

func (l *lane) encoderOf(file int) (*feature.Encoder, error) {
	layout := l.d.Files[file].Layout
	if encoder := l.encoders[layout]; encoder != nil {
		return encoder, nil
	}
	encoder, err := feature.NewEncoder(l.enc, l.d.source(file), true)
	if err != nil {
		return nil, err
	}
	if len(l.encoders) >= mostEncoders {
		clear(l.encoders)
	}
	l.encoders[layout] = encoder
	return encoder, nil
}

// read hands on the rows of a member in chunks.
func (l *lane) read(ctx context.Context, m Member) error {
	var chunk *packedRows
	left := m.rows()
	return l.each(ctx, m, func() error {
		if chunk == nil {
			chunk, _ = spareChunks.Get().(*packedRows)
			chunk.reset()
		}
		chunk.add(l.format.pack(chunk.bytes, &l.row))
		left--
		if len(chunk.bytes) < chunkBytes && left > 0 {
			return nil
		}
		select {
		case l.chunks <- chunk:
			chunk = nil
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

// each encodes the rows of a member, and calls visit while l.row holds one.
func (l *lane) each(ctx context.Context, m Member, visit func() error) error {
	file := l.d.Splits[m.Split].File
	path := l.d.Files[file].Path
	encoder, err := l.encoderOf(file)
	if err != nil {
		return err
	}
	wanted := encoder.Wanted()
	if period := l.d.Period; period != nil {
		if l.clock, err = period.Clock.bind(l.enc, l.d.source(file), encoder); err != nil {
			return err
		}
		wanted[l.clock.cell] = true
	}
	in, err := l.d.openSplit(ctx, m.Split, wanted)
	if err != nil {
		return source.InFile(path, err)
	}
	defer in.Close()
	in.Use(&l.buffer)
	for row := range m.To {
		if row%rowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if err := l.next(in, encoder); errors.Is(err, io.EOF) {
			return changed(path, "rows are missing")
		} else if err != nil {
			return source.InFile(path, err)
		}
		if row < m.From {
			continue
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return nil
}

// next encodes the next usable row. It passes over the bad ones, which the scan has counted, and those of another period.
func (l *lane) next(in *source.Reader, encoder *feature.Encoder) error {
	for {
		err := in.Next(&l.record)
		if err != nil {
			if _, bad := errors.AsType[*RowError](err); bad {
				continue
			}
			return err
		}
		if l.clock != nil && !l.d.Period.holds(l.clock, &l.record) {
			continue
		}
		l.row.Reset()
		if encoder.Append(&l.row, &l.record) == "" {
			return nil
		}
	}
}
