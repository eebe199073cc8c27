package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/internal/wait"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/source"
)

var errChanged = errors.New("the file no longer holds what was taken of it")

type reader struct {
	data     dataset.Followed
	skipLost bool
	bytes    tapes[io.ReadCloser]
	rows     tapes[*dataset.RowReader]

	// renamed has where some files were last found.
	mu      sync.Mutex
	renamed map[find.ID]string
}

// NewReader returns a reader of the source's ranges.
func NewReader(config Config, enc *feature.Encoding) (follow.Reader, error) {
	data := dataset.Followed{Options: config.Data, Encoding: enc}
	return &reader{data: data, skipLost: config.Options.SkipLost, renamed: map[find.ID]string{}}, nil
}

func (r *reader) Close() error {
	r.bytes.close()
	r.rows.close()
	return nil
}

// fetched is the checked bytes of a part, or all those of a small Parquet file. Of a large one it has only the path.
type fetched struct {
	path string
	data []byte
	err  error
}

func (r *reader) Read(ctx context.Context, at follow.Range) (follow.Rows, error) {
	c, err := contentOf(at)
	if err != nil {
		return follow.Rows{}, err
	}
	var (
		found    = make([]fetched, len(c.Parts))
		fetching errgroup.Group
	)
	fetching.SetLimit(filesAtOnce)
	for i, p := range c.Parts {
		fetching.Go(func() error {
			found[i] = r.find(ctx, p, c.Layouts[p.Layout])
			return nil
		})
	}
	_ = fetching.Wait() // Each part keeps its own error.
	out := dataset.Encoded{Good: r.data.Encoding.NewRows(int(at.Rows))}
	var (
		rows  follow.Rows
		start int64
	)
	for i, p := range c.Parts {
		good, bad, err := out.Good.Len(), out.Bad, found[i].err
		if err == nil {
			err = r.encode(ctx, &out, p, c.Layouts[p.Layout], found[i])
		}
		found[i].data = nil
		// A part that is lost must move no row of the others to another batch.
		for row := range out.Good.Len() - good {
			rows.Places = append(rows.Places, int32(start)+int32(row))
		}
		start += p.Rows
		cause, ofFile := errors.AsType[*dataset.DataError](err)
		which := fmt.Sprintf("lines or records %d to %d", p.Before+1, p.Before+p.Rows)
		switch {
		case ctx.Err() != nil:
			return follow.Rows{}, ctx.Err()
		case err == nil:
		case !ofFile || denied(ctx, p.Path, err):
			return follow.Rows{}, err
		case r.skipLost:
			rows.Lost += p.Rows - int64(out.Good.Len()-good) - (out.Bad - bad)
			rows.LostFiles = append(rows.LostFiles, fmt.Sprintf("%s: %s are lost: %v", p.Path, which, cause.Err))
		default:
			const advice = "Put the file back as it was, or set follow.skip_lost to true to go on without them"
			err = fmt.Errorf("%s are still to be trained on: %w. %s", which, cause.Err, advice)
			return follow.Rows{}, &dataset.DataError{Path: p.Path, Err: err}
		}
	}
	rows.Good, rows.Bad, rows.FirstBad = out.Good, out.Bad, out.FirstBad
	return rows, nil
}

// denied reports whether a file is only out of reach, in which case its rows are not lost.
func denied(ctx context.Context, path string, failure error) bool {
	_, err := storage.Stat(ctx, path)
	return errors.Is(failure, fs.ErrPermission) || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// find fetches a part from its file, under the name that it had or the one that it has been given since. It outlasts an outage.
func (r *reader) find(ctx context.Context, p part, layout *source.Layout) fetched {
	first := r.fetch(ctx, p, layout, p.Path)
	for fault.HasReason(first.err, fault.StorageOutage) && wait.For(ctx, time.Second) == nil {
		first = r.fetch(ctx, p, layout, p.Path)
	}
	if _, ofFile := errors.AsType[*dataset.DataError](first.err); !ofFile {
		return first
	}
	if path := r.locate(p); path != "" && path != p.Path {
		return r.fetch(ctx, p, layout, path)
	}
	if copied, found := r.fetchCopy(ctx, p, layout); found {
		return copied
	}
	return first
}

// fetchCopy fetches a part of a log from the copy that its rotation has left. The part's checksum tells which file that is.
func (r *reader) fetchCopy(ctx context.Context, p part, layout *source.Layout) (_ fetched, found bool) {
	if p.ID == (find.ID{}) || layout.Compression != "" || layout.Format == source.Parquet {
		return fetched{}, false
	}
	for _, path := range latestCopies(p.Path) {
		file, err := r.data.Detect(ctx, listed(path))
		if err != nil {
			continue
		}
		packed := *layout
		packed.Compression = file.Layout.Compression
		if copied := r.fetch(ctx, p, &packed, path); copied.err == nil {
			return copied, true
		}
	}
	return fetched{}, false
}

func (r *reader) locate(p part) string {
	const most = 1024
	r.mu.Lock()
	defer r.mu.Unlock()
	if now, err := find.Stat(r.renamed[p.ID]); err == nil && now.ID == p.ID {
		return r.renamed[p.ID]
	}
	if len(r.renamed) == most {
		clear(r.renamed)
	}
	r.renamed[p.ID] = find.Renamed(p.Path, p.ID)
	return r.renamed[p.ID]
}

func (r *reader) fetch(ctx context.Context, p part, layout *source.Layout, path string) fetched {
	f := fetched{path: path}
	var sum checksum
	if layout.Format == source.Parquet {
		if p.Size <= smallParquet {
			// One byte more shows that the file has grown.
			f.data, _, f.err = readStored(ctx, path, 0, p.Size+1)
		}
		if f.err == nil {
			sum, f.err = fingerprint(ctx, path, p.Size, f.data)
		}
	} else {
		f.data, f.err = r.fetchBytes(ctx, p, source.File{Path: path, Labels: p.Labels, Layout: layout})
		sum = sum.with(f.data)
	}
	if f.err == nil && sum != p.Sum {
		f.err = source.InFile(path, errChanged)
	}
	return f
}

func (r *reader) fetchBytes(ctx context.Context, p part, file source.File) ([]byte, error) {
	data := make([]byte, p.To-p.From)
	key := fmt.Sprint(file.Path, p.ID, p.Size)
	// A kept file may have been replaced since, or have lost its connection, so it is believed only if it gives the right bytes.
	if t := r.bytes.take(key, p.From); t != nil {
		if err := r.readTape(ctx, t, p, data, true); err == nil {
			return data, nil
		}
	}
	t, err := openTape(ctx, key, p.From, func(ctx context.Context) (io.ReadCloser, error) {
		return source.OpenBytes(ctx, file, p.From, p.To)
	})
	if err != nil {
		return nil, err
	}
	return data, source.InFile(file.Path, r.readTape(ctx, t, p, data, !file.Layout.Direct()))
}

// readTape fills data with a part, and then keeps or closes the tape.
func (r *reader) readTape(ctx context.Context, t *tape[io.ReadCloser], p part, data []byte, keep bool) error {
	stop := context.AfterFunc(ctx, t.end)
	_, err := io.CopyN(io.Discard, t.in, p.From-t.at)
	if err == nil {
		_, err = io.ReadFull(t.in, data)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && checksum(0).with(data) != p.Sum {
		err = errChanged
	}
	t.at = p.To
	if stop() && err == nil && keep && !p.Last {
		r.bytes.keep(t)
	} else {
		t.close()
	}
	return err
}

func (r *reader) encode(ctx context.Context, out *dataset.Encoded, p part, layout *source.Layout, f fetched) error {
	file := source.File{Path: p.Path, Labels: p.Labels, Layout: layout}
	if layout.Format != source.Parquet {
		r.data.EncodeChunk(ctx, out, listed(p.Path), file, source.Chunk{Bytes: f.data, Lines: p.Rows}, p.Before, p.Last)
		return nil
	}
	file.Path = f.path
	if f.data != nil {
		ctx = source.Hold(ctx, f.path, f.data)
	}
	good, bad := out.Good.Len(), out.Bad
	err := r.encodeGroups(ctx, out, p, file)
	if cause, ofFile := errors.AsType[*dataset.DataError](err); ofFile && f.data != nil {
		// The bytes are those that were taken, so the damage is met at the same row each time.
		done := int64(out.Good.Len()-good) + out.Bad - bad
		out.AddBad(p.Rows-done, dataset.RowError{Path: p.Path, Line: p.Before + done + 1, Cause: cause.Err.Error()})
		return nil
	}
	return err
}

func (r *reader) encodeGroups(ctx context.Context, out *dataset.Encoded, p part, file source.File) (err error) {
	key := fmt.Sprint(p.Path, p.Sum, p.FromGroup, p.ToGroup)
	t := r.rows.take(key, p.From)
	if t == nil {
		t, err = openTape(ctx, key, 0, func(ctx context.Context) (*dataset.RowReader, error) {
			return r.data.OpenGroups(ctx, listed(p.Path), file, source.Split{Start: p.FromGroup, End: p.ToGroup})
		})
		if err != nil {
			return err
		}
	}
	stop := context.AfterFunc(ctx, t.end)
	if err = t.in.Encode(nil, p.From-t.at); err == nil {
		err = t.in.Encode(out, p.Rows)
	}
	t.at = p.To
	if stop() && err == nil && !p.Last {
		r.rows.keep(t)
	} else {
		t.close()
	}
	return cmp.Or(ctx.Err(), err)
}
