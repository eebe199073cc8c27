package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sort"
	"sync"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Reader reads pieces. It is safe for concurrent use.
type Reader struct {
	d      *Description
	enc    *feature.Encoding
	starts []int64
	store  *store
	// cursors holds idle *cursor values.
	cursors sync.Pool
}

// Open returns a reader of scanned data.
func Open(d *Description, enc *feature.Encoding) (*Reader, error) {
	if err := errors.Join(d.check(), enc.Validate()); err != nil {
		return nil, err
	}
	starts, err := unpackIndex(d.Index, d.Rows)
	if err != nil {
		return nil, err
	}
	return &Reader{d: d, enc: enc, starts: starts, store: newStore(d)}, nil
}

// Close frees the reader's temporary file.
func (r *Reader) Close() error { return r.store.close() }

// Check makes sure that this machine has the files that were scanned. On S3 it checks only a sample of the objects, because every later
// read checks its object's version anyway.
func (r *Reader) Check(ctx context.Context) error {
	const sample = 64
	return r.store.verifyAll(ctx, sample)
}

// Piece returns piece i of a part in new Rows, whose Bytes method gives their size.
func (r *Reader) Piece(ctx context.Context, plan Plan, part Part, i int) (*feature.Rows, error) {
	if plan.Total != r.d.Rows || plan.Held < 0 || plan.Held > plan.Total || i < 0 || i >= plan.Pieces(part) {
		return nil, fmt.Errorf("data of %d rows has no piece %d in a plan for %d rows", r.d.Rows, i, plan.Total)
	}
	c, ok := r.cursors.Get().(*cursor)
	if !ok {
		c = &cursor{Reader: r}
	}
	defer r.cursors.Put(c)
	defer c.leaveFile()
	rows := r.enc.NewRows(plan.PieceRows(part, i))
	stretches := r.locate(plan.runs(part, i))
	if err := r.prefetch(ctx, stretches); err != nil {
		return nil, orCancelled(ctx, err)
	}
	for _, s := range stretches {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := c.readRows(ctx, rows, s); err != nil {
			return nil, orCancelled(ctx, source.InFile(r.d.Files[s.file].Path, err))
		}
	}
	return rows, nil
}

// cursor holds the state of one call of Piece.
type cursor struct {
	*Reader
	parser  source.Parser
	record  source.Record
	skipped feature.Rows
	// encoders has an encoder for each layout. There are few, unless every file is written in its own way.
	encoders map[int]*feature.Encoder

	file    int
	bytes   io.ReaderAt
	release func()
}

func (c *cursor) leaveFile() {
	if c.release != nil {
		c.release()
	}
	c.bytes, c.release = nil, nil
}

func (c *cursor) enterFile(ctx context.Context, file int) (encoder *feature.Encoder, err error) {
	const mostEncoders = 64
	if c.bytes == nil || c.file != file {
		c.leaveFile()
		c.file = file
		if c.bytes, c.release, err = c.store.open(ctx, file); err != nil {
			return nil, err
		}
	}
	layout := c.d.Files[file].Layout
	if encoder = c.encoders[layout]; encoder != nil {
		return encoder, nil
	}
	if c.encoders == nil || len(c.encoders) >= mostEncoders {
		c.encoders = map[int]*feature.Encoder{}
	}
	c.encoders[layout], err = feature.NewEncoder(c.enc, c.d.source(file), true)
	return c.encoders[layout], err
}

// stretch is the rows of a run that lie in one file.
type stretch struct {
	run
	file int
	// The part of the run's block that lies in this file begins at the row numbered from, and has the bytes from start up to end.
	from, start, end int64
	// fetched holds those bytes, if they came from S3.
	fetched []byte
}

func (r *Reader) locate(runs []run) []stretch {
	files, size := r.store.files, blockRows(r.d.Rows)
	stretches := make([]stretch, 0, len(runs))
	for _, rest := range runs {
		for rest.count > 0 {
			file := sort.Search(len(files), func(i int) bool { return files[i].firstRow > rest.first }) - 1
			stored, block := &files[file], rest.first/size
			s := stretch{
				run: run{rest.first, min(rest.count, stored.firstRow+r.d.Files[file].Rows-rest.first)}, file: file,
				from: max(block*size, stored.firstRow), start: max(r.starts[block]-stored.base, r.d.source(file).Layout.Start),
				end: r.d.Files[file].Content.Bytes,
			}
			if next := int(block) + 1; next < len(r.starts) {
				s.end = min(s.end, r.starts[next]-stored.base)
			}
			stretches, rest = append(stretches, s), run{rest.first + s.count, rest.count - s.count}
		}
	}
	return stretches
}

func (c *cursor) readRows(ctx context.Context, rows *feature.Rows, s stretch) error {
	encoder, err := c.enterFile(ctx, s.file)
	if err != nil {
		return err
	}
	src, length := c.d.source(s.file), c.d.Files[s.file].Content.Bytes
	var block io.Reader = io.NewSectionReader(c.bytes, s.start, s.end-s.start)
	if s.fetched != nil {
		block = bytes.NewReader(s.fetched)
	}
	// Only a stray quote makes the parser look past the block, and then it must see what the scan saw.
	c.parser.Reset(src, io.MultiReader(block, io.NewSectionReader(c.bytes, s.end, length-s.end)))
	for row := s.from; row < s.first+s.count; {
		if err := c.parser.Next(&c.record); err != nil {
			if _, bad := errors.AsType[*RowError](err); bad {
				continue // the scan has counted it
			} else if errors.Is(err, io.EOF) {
				return changed(src.Path, "rows are missing")
			}
			return err
		}
		into := rows
		if row < s.first {
			into = &c.skipped
			into.Reset()
		}
		if encoder.Append(into, &c.record) == "" {
			row++
		}
	}
	return nil
}
