package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/source"
)

// edgeBytes is how much of each end of a large file's taken bytes is checked when it grows. To check all would take ever longer.
const edgeBytes = 64 << 10

var (
	errUnfinished = errors.New("its last line or record is unfinished, and waits for the rest")
	errHole       = errors.New("parts of it have yet to be written")
	errReplaced   = errors.New("the object is not the one that was listed")
)

// taking works out what is new in one file. It changes nothing outside itself, so that several can run at once.
type taking struct {
	source *Source
	data   dataset.Followed
	file   *file
	now    time.Time
	// was is the entry that the file is compared with. If mayBeNew is set, it may be that of another file.
	was      entry
	mayBeNew bool

	// found is the file's layout, and held all its stored bytes if they are few.
	found source.File
	held  []byte

	// The rest is the outcome. The entry and the parts hold even with an error, which then says why the rest of the file waits.
	entry entry
	parts []part
	err   error
	took  time.Duration
	// differs says that the file does not begin with what was taken, and empty that it has no rows.
	differs, empty bool
	// otherRows says that it differs, has the name of a deleted file, and shows no sign of that one's rows.
	otherRows bool
	// passedOver says that it begins with a file of an earlier job, and replacesEarlier that it has only the name of one.
	passedOver, replacesEarlier bool
	// glued is a line that grew after it was taken.
	glued int64
}

// cutting is a file that is being cut.
type cutting struct {
	*source.Cutter
	io.Closer
	found source.File
}

func (t *taking) run(ctx context.Context) {
	t.entry = t.was
	t.entry.Path, t.entry.Version = t.file.Path, t.file.Version
	began := time.Now()
	t.err = t.take(ctx)
	t.took = time.Since(began)
	if t.differs {
		t.entry, t.parts, t.err = t.was, nil, nil
		t.entry.Path, t.entry.Version = t.file.Path, t.file.Version
	}
}

func (t *taking) take(ctx context.Context) (err error) {
	f := t.file
	if err := t.source.checkFilled(f, t.now); err != nil {
		return err
	}
	if open := t.source.cuttings.take(t.tapeKey(), t.was.Taken); open != nil && open.at == t.was.Taken {
		t.found = open.in.found
		return t.cut(ctx, open)
	} else if open != nil {
		open.close()
	}
	if f.Size <= t.source.limits.small {
		if err := t.hold(ctx); err != nil {
			return err
		}
		ctx = source.Hold(ctx, f.Path, t.held)
	}
	t.found, err = t.data.Detect(ctx, listed(f.Path))
	switch {
	case errors.Is(err, source.ErrEmpty), errors.Is(err, source.ErrLabelsOnly):
		t.entry.State, t.differs, t.empty = whole, t.was.Taken > 0, true
		return nil
	case err != nil:
		_, ofFile := errors.AsType[*dataset.DataError](err)
		t.differs = ofFile && t.was.Taken > 0 && f.Size < t.was.Version.Size && !t.mayBeNew && !f.reused
		return err
	}
	if all, err := t.passOverEarlier(ctx); all || err != nil {
		return err
	}
	if t.found.Layout.Format == source.Parquet {
		return t.takeParquet(ctx)
	}
	if t.sealed() {
		// No row of a compressed file counts before its end has shown that it is whole.
		if _, err := t.sum(ctx, 0, -1); err != nil {
			return err
		}
	}
	same, err := t.continues(ctx)
	if err != nil {
		return err
	}
	if !same && !t.startAnew() {
		t.otherRows = f.reused && t.lacksKnownRows(ctx)
		return nil
	}
	open, err := openTape(ctx, t.tapeKey(), 0, t.open)
	if err != nil || open.in.Cutter == nil {
		if err == nil {
			t.entry.State = whole
			open.close()
		}
		return err
	}
	err = t.cut(ctx, open)
	// A file that has the first row of the last one of its name is an edited copy, as sed -i.bak leaves it.
	t.empty = t.entry.Taken == 0
	t.differs = !same && (t.empty || t.entry.Lead == t.was.Lead)
	return err
}

// checkFilled refuses a file that is being written out of order. Once it has long been closed and quiet, its holes are part of it.
func (s *Source) checkFilled(f *file, now time.Time) error {
	underWay := f.Writing || now.Sub(f.since) < s.config.Options.Quiet+s.limits.patience
	if !f.Placed && underWay && find.HasHole(f.Path) {
		return source.InFile(f.Path, errHole)
	}
	return nil
}

// hold reads the file up to the size that it was listed with.
func (t *taking) hold(ctx context.Context) error {
	briefly, cancel := storage.Briefly(ctx)
	defer cancel()
	held, info, err := readStored(briefly, t.file.Path, 0, max(t.file.Size, 1))
	if err == nil && storage.Remote(t.file.Path) && info.Size != t.file.Size {
		return errReplaced
	}
	t.held = held[:min(int64(len(held)), t.file.Size)]
	return err
}

func (t *taking) tapeKey() string { return fmt.Sprint(t.file.Path, t.file.Version) }

// sealed reports whether the file's format shows that it is whole.
func (t *taking) sealed() bool {
	return t.found.Layout.Compression != "" || t.found.Layout.Format == source.IDX
}

// startAnew deals with a file that does not begin with what was taken, and reports whether it may be a new one.
func (t *taking) startAnew() bool {
	t.differs = !t.mayBeNew
	t.entry = entry{Path: t.file.Path, Version: t.file.Version}
	return t.mayBeNew
}

// sum returns the checksum of so many decoded bytes, or of all the rest if size is negative. If some are missing, it is 0.
func (t *taking) sum(ctx context.Context, from, size int64) (sum checksum, err error) {
	in, err := source.OpenBytes(ctx, t.found, from, max(from+size, 0))
	if err != nil {
		return 0, err
	}
	defer in.Close()
	if size < 0 {
		_, err = io.Copy(io.Discard, in)
	} else if _, err = io.CopyN(&sum, in, size); errors.Is(err, io.EOF) {
		return 0, nil
	}
	return sum, source.InFile(t.file.Path, err)
}

// edges is 0 where all the bytes can as well be checked.
func (t *taking) edges(ctx context.Context, taken int64) (checksum, error) {
	if taken <= t.source.limits.small || !t.found.Layout.Direct() || t.file.ID == (find.ID{}) {
		return 0, nil
	}
	size := min(edgeBytes, taken)
	first, err := t.sum(ctx, 0, size)
	if err != nil {
		return 0, err
	}
	last, err := t.sum(ctx, taken-size, size)
	return 3*first + last, err
}

// continues reports whether the file begins with what was taken.
func (t *taking) continues(ctx context.Context) (bool, error) {
	was, now := t.was, t.file.Version
	if was.Taken == 0 || t.passedOver || was.Version == now && was.State == partial {
		return true, nil
	}
	if was.Edges != 0 && t.found.Layout.Direct() {
		edges, err := t.edges(ctx, was.Taken)
		grown := was.Version.ID == now.ID && now.Size > was.Version.Size && was.State != changed
		if err != nil || edges != was.Edges || grown {
			return edges == was.Edges, err
		}
	}
	sum, err := t.sum(ctx, 0, was.Taken)
	return sum == was.Sum, err
}

// open steps over what was taken, the header, and the rest of a line that was taken without its end.
// If that line is still open, there is nothing to cut.
func (t *taking) open(ctx context.Context) (cutting, error) {
	e, layout := &t.entry, t.found.Layout
	stream, err := source.OpenBytes(ctx, t.found, e.Taken, 0)
	if err != nil {
		return cutting{}, err
	}
	c, in := cutting{Closer: stream, found: t.found}, io.Reader(stream)
	if layout.Direct() && !storage.Remote(t.file.Path) {
		// What was written after the file was seen is for the next time.
		in = io.LimitReader(in, t.file.Size-e.Taken)
	}
	var skipped []byte
	switch {
	case e.Taken < layout.Start:
		skipped, err = io.ReadAll(io.LimitReader(in, layout.Start-e.Taken))
		e.Lines, e.Open = layout.StartLine, false
	case e.Open:
		lines := bufio.NewReader(in)
		skipped, err = restOfLine(lines, layout.Newline)
		if errors.Is(err, io.EOF) {
			return c, nil
		}
		if len(bytes.TrimSpace(skipped)) > 0 {
			t.glued = e.Lines
		}
		in, e.Open = lines, false
	}
	if err != nil {
		_ = stream.Close()
		return c, source.InFile(t.file.Path, err)
	}
	e.Taken, e.Sum = e.Taken+int64(len(skipped)), e.Sum.with(skipped)
	if t.held != nil && layout.Direct() {
		in = bytes.NewReader(t.held[min(e.Taken, int64(len(t.held))):])
	}
	c.Cutter = source.NewCutter(t.found, in)
	return c, nil
}

// restOfLine gives io.EOF if the line does not end within the limit of a record.
func restOfLine(in *bufio.Reader, newline byte) (line []byte, err error) {
	for len(line) <= source.MaxRecord {
		more, err := in.ReadSlice(newline)
		line = append(line, more...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return nil, io.EOF
}

// cut takes the whole records, up to a bound. It keeps or closes the tape.
func (t *taking) cut(ctx context.Context, open *tape[cutting]) (err error) {
	e, first := &t.entry, t.was.Taken == 0 || t.was.State == partial && !t.was.Grew || t.entry.Lead == 0
	stop := context.AfterFunc(ctx, open.end)
	e.State = partial
	for err == nil && e.State == partial && len(t.parts) < arrivalRanges {
		var chunk source.Chunk
		chunk, err = open.in.Next(t.source.limits.rows, rangeBytes/2)
		switch {
		case chunk.Lines > 0:
			t.add(chunk)
		case err == nil:
			err = t.takeRest(ctx, open.in.Rest())
		}
	}
	open.at = e.Taken
	if stop() && err == nil && e.State == partial && !t.found.Layout.Direct() {
		t.source.cuttings.keep(open)
	} else {
		open.close()
	}
	if e.Lead == 0 {
		// A header alone is not taken, so the file may yet become anything.
		*e = entry{Path: e.Path, Version: e.Version, State: e.State}
	}
	if len(t.parts) > 0 {
		t.parts[len(t.parts)-1].Last = first && e.State == whole
		e.Grew = !first
	}
	var edgesErr error
	e.Edges, edgesErr = t.edges(ctx, e.Taken)
	return errors.Join(err, edgesErr)
}

func (t *taking) add(chunk source.Chunk) {
	e := &t.entry
	if e.Lead == 0 {
		lead := chunk.Bytes
		if t.found.Layout.Textual() {
			lead, _, _ = bytes.Cut(lead, []byte{t.found.Layout.Newline})
		}
		e.Lead = rowSum(lead)
	}
	if text := bytes.TrimSpace(chunk.Bytes); t.found.Layout.Textual() && len(text) > 0 {
		e.Tail = uint32(rowSum(text[bytes.LastIndexByte(text, t.found.Layout.Newline)+1:]))
	}
	end := e.Taken + int64(len(chunk.Bytes))
	t.parts = append(t.parts, t.newPart(e.Taken, end, e.Lines, chunk.Lines, checksum(0).with(chunk.Bytes)))
	e.Taken, e.Lines, e.Sum = end, e.Lines+chunk.Lines, e.Sum.with(chunk.Bytes)
}

func (t *taking) newPart(from, to, before, rows int64, sum checksum) part {
	f := t.file
	return part{Path: f.Path, ID: f.ID, Labels: t.found.Labels, Size: f.Size, From: from, To: to, Before: before, Rows: rows, Sum: sum}
}

// takeRest decides on what follows the last line end. It is either the last row of a finished file, or the first half of a row.
func (t *taking) takeRest(ctx context.Context, rest source.Chunk) error {
	f, layout := t.file, t.found.Layout
	if rest.Lines == 0 || layout.Textual() && rest.Filled(layout) == 0 {
		t.entry.State = whole
		return nil
	}
	if !layout.Textual() {
		return source.InFile(f.Path, errUnfinished)
	}
	silent, quiet := t.now.Sub(f.since), t.source.config.Options.Quiet
	// The file is surely finished if it was renamed into place, and was not growing under its earlier name.
	placed := f.Placed && !f.Writing && !t.was.Grew
	ended := rest.Bytes[len(rest.Bytes)-1] == layout.Newline
	// A writer that has ended each line so far will end this one. Half a line of JSON is never a good row.
	endsLines := t.was.Taken > 0 && !t.was.Open && (t.was.State != partial || t.was.Grew) && layout.Format != source.JSONL
	likely := placed || !f.Writing && (silent >= quiet && !endsLines || silent >= t.source.limits.patience+quiet)
	switch {
	case t.sealed(), storage.Remote(f.Path), placed && silent >= quiet:
	case ended && !f.Writing && silent >= t.source.limits.patience+quiet:
		// The quotation mark is a stray one, and must not keep the rows below it waiting.
	case likely && !ended && t.allGood(ctx, rest):
	default:
		return source.InFile(f.Path, errUnfinished)
	}
	t.add(rest)
	t.entry.State, t.entry.Open = whole, !ended
	return nil
}

func (t *taking) allGood(ctx context.Context, chunk source.Chunk) bool {
	tried := dataset.Encoded{Good: t.data.Encoding.NewRows(1)}
	t.data.EncodeChunk(ctx, &tried, listed(t.file.Path), t.found, chunk, 0, false)
	return tried.Bad == 0
}

// takeParquet puts small row groups together, and divides large ones.
func (t *taking) takeParquet(ctx context.Context) error {
	sum, err := fingerprint(ctx, t.file.Path, t.file.Size, t.held)
	if err != nil || t.was.Taken > 0 && sum != t.was.Sum && !t.startAnew() {
		return err
	}
	e, limit := &t.entry, t.source.limits.rows
	e.Sum, e.Lead, e.State = sum, sum, whole
	var start int64
	for i, group := range t.found.RowGroups {
		for end := start + group.Rows; e.Taken < end; {
			if len(t.parts) == arrivalRanges {
				e.State = partial
				return nil
			}
			rows := min(end-e.Taken, limit)
			next := t.newPart(e.Taken-start, e.Taken-start+rows, e.Taken, rows, sum)
			e.Taken += rows
			next.FromGroup, next.ToGroup, next.Last = int64(i), int64(i+1), e.Taken == end
			if n := len(t.parts) - 1; n >= 0 && next.From == 0 && t.parts[n].From == 0 && t.parts[n].Rows+group.Rows <= limit {
				t.parts[n].To, t.parts[n].Rows, t.parts[n].ToGroup = t.parts[n].To+rows, t.parts[n].Rows+rows, next.ToGroup
			} else {
				t.parts = append(t.parts, next)
			}
		}
		start += group.Rows
	}
	return nil
}
