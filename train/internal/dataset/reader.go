package dataset

import (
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
	for _, run := range plan.runs(part, i) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := c.readRun(ctx, rows, run); err != nil {
			return nil, orCancelled(ctx, err)
		}
	}
	return rows, nil
}

// cursor is what one call of Piece works with.
type cursor struct {
	*Reader
	parser  source.Parser
	record  source.Record
	skipped feature.Rows
	// encoders are by layout. There are few, unless every file is written in its own way.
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

// readRun reads consecutive rows of a block, which may lie in several files.
func (c *cursor) readRun(ctx context.Context, rows *feature.Rows, run run) error {
	files := c.store.files
	for run.count > 0 {
		file := sort.Search(len(files), func(i int) bool { return files[i].firstRow > run.first }) - 1
		count := min(run.count, files[file].firstRow+c.d.Files[file].Rows-run.first)
		if err := c.readRows(ctx, rows, file, run.first, count); err != nil {
			return source.InFile(c.d.Files[file].Path, err)
		}
		run.first, run.count = run.first+count, run.count-count
	}
	return nil
}

func (c *cursor) readRows(ctx context.Context, rows *feature.Rows, file int, first, count int64) error {
	encoder, err := c.enterFile(ctx, file)
	if err != nil {
		return err
	}
	stored, src, size := &c.store.files[file], c.d.source(file), blockRows(c.d.Rows)
	block := first / size
	length := c.d.Files[file].Content.Bytes
	start, end := max(c.starts[block]-stored.base, src.Layout.Start), length
	if next := int(block) + 1; next < len(c.starts) {
		end = min(end, c.starts[next]-stored.base)
	}
	// Only a stray quote makes the parser look past the block, and then it must see what the scan saw.
	c.parser.Reset(src, io.MultiReader(io.NewSectionReader(c.bytes, start, end-start), io.NewSectionReader(c.bytes, end, length-end)))
	for row := max(block*size, stored.firstRow); row < first+count; {
		if err := c.parser.Next(&c.record); err != nil {
			if _, bad := errors.AsType[*RowError](err); bad {
				continue // the scan has counted it
			} else if errors.Is(err, io.EOF) {
				return changed(src.Path, "rows are missing")
			}
			return err
		}
		into := rows
		if row < first {
			into = &c.skipped
			into.Reset()
		}
		if encoder.Append(into, &c.record) == "" {
			row++
		}
	}
	return nil
}
