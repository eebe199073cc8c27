package dataset

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Followed reads the files of a stream, one by one as they arrive, with no scan.
type Followed struct {
	Options Options
	// Encoding is nil while it is still to be learned. Only Detect and Foreign may be called then.
	Encoding *feature.Encoding
}

// Detect works out a file's layout from its first records, without the folder columns. It refuses a file that does not fit the encoding.
func (f Followed) Detect(ctx context.Context, listed Listed) (source.File, error) {
	file, err := source.DetectTop(ctx, listed.Path, f.Options.dialect(f.Encoding))
	if err != nil || f.Encoding == nil {
		return file, err
	}
	bound, encoder, err := f.bind(listed, file)
	if err != nil {
		return file, err
	}
	if file.Layout.Format == source.Parquet {
		// Opening refuses a column of a shape that is not read.
		in, err := source.OpenReader(ctx, bound, source.Split{}, encoder.Wanted())
		if err != nil {
			return file, err
		}
		_ = in.Close()
	}
	if err := f.checkFeatures(bound); err != nil {
		return file, err
	}
	return f.settleNotation(ctx, listed, file)
}

// bind adds the folder columns to a file, and matches its columns with the encoding's. Features that it lacks are missing values.
func (f Followed) bind(listed Listed, file source.File) (source.File, *feature.Encoder, error) {
	file.Layout = new(*file.Layout)
	listed.addColumns(&file)
	files := []source.File{file}
	if err := reconcile(files, f.Options.keepingGroup().keepingTime(f.Encoding), f.Encoding); err != nil {
		return file, nil, err
	}
	file = files[0]
	file.Layout.Partial = !file.Layout.Unnamed && !f.Encoding.Unnamed
	encoder, err := feature.NewEncoder(f.Encoding, file, true)
	return file, encoder, err
}

// checkFeatures tells a table that has lost some columns from another table. A record that names its columns may leave out all but one.
func (f Followed) checkFeatures(file source.File) error {
	if shape, _ := f.Encoding.Shape(); shape != "" || !file.Layout.Partial {
		return nil
	}
	lacking, found := f.lacking(file.Layout)
	if found >= len(lacking) || found > 0 && file.Layout.SelfDescribing() {
		return nil
	}
	// The encoder's own refusal names the columns.
	file.Layout.Partial = false
	_, err := feature.NewEncoder(f.Encoding, file, true)
	return err
}

// lacking names the features that a layout has no column for, and counts the others.
func (f Followed) lacking(layout *source.Layout) (names []string, found int) {
	held := f.Encoding.HeldColumns()
	for i, c := range f.Encoding.Columns {
		if c.Role != feature.RoleFeature || held[i] {
			continue
		}
		if _, err := feature.FindColumn(layout.Columns, c.Name); err == nil {
			found++
		} else {
			names = append(names, c.Name)
		}
	}
	return names, found
}

// Differences names the features that a file which Detect has accepted lacks, and its columns that the encoding does not know.
// A record that names its columns leaves out those without a value, so it lacks none.
func (f Followed) Differences(listed Listed, file source.File) (lacking, unknown []string) {
	file, _, err := f.bind(listed, file)
	if shape, _ := f.Encoding.Shape(); err != nil || shape != "" || !file.Layout.Partial {
		return nil, nil
	}
	if !file.Layout.SelfDescribing() {
		lacking, _ = f.lacking(file.Layout)
	}
	var known []string
	for _, c := range f.Encoding.Columns {
		known = append(known, c.Name)
	}
	for _, name := range file.Layout.OwnColumns() {
		if _, err := feature.FindColumn(known, name); err != nil {
			unknown = append(unknown, name)
		}
	}
	return lacking, unknown
}

// settleNotation gives a file the decimal mark and the order of dates of the training data, unless its own make more of its rows good.
// In a few rows, one cell of another column, such as the version 1.2, is enough to suggest the wrong ones.
func (f Followed) settleNotation(ctx context.Context, listed Listed, file source.File) (source.File, error) {
	own := file.Layout
	usual := *own
	mark := source.MarkNamed(f.Encoding.Decimal)
	if mark != source.UnknownMark && own.Format == source.Delimited && f.Options.Decimal == "" {
		usual.Decimal = mark
	}
	contradicted := func(field feature.Field) bool {
		differ := func(a, b source.Order) bool { return a != b && a != source.UnknownOrder && b != source.UnknownOrder }
		return differ(field.Dates, own.Dates) || differ(field.DottedDates, own.DottedDates)
	}
	if f.Options.Dates == "" && slices.ContainsFunc(f.Encoding.Fields, contradicted) {
		usual.Dates, usual.DottedDates = source.UnknownOrder, source.UnknownOrder
	}
	if usual.Decimal == own.Decimal && usual.Orders() == own.Orders() {
		return file, nil
	}
	in, err := source.OpenBytes(ctx, file, own.Start, 0)
	if err != nil {
		return file, err
	}
	defer in.Close()
	const enoughLines, enoughBytes = 1000, 1 << 20
	cutter := source.NewCutter(file, in)
	top, err := cutter.Next(enoughLines, enoughBytes)
	if err != nil {
		return file, err
	}
	if top.Lines == 0 {
		top = cutter.Rest()
	}
	// Each of the two may be the file's own without the other.
	ownMark, ownOrders := usual, *own
	ownMark.Decimal, ownOrders.Decimal = own.Decimal, usual.Decimal
	best, most := file, -1
	for _, layout := range []*source.Layout{&usual, &ownMark, &ownOrders, own} {
		file.Layout = layout
		tried := Encoded{Good: f.Encoding.NewRows(0)}
		f.EncodeChunk(ctx, &tried, listed, file, top, 0, false)
		if tried.Good.Len() > most {
			best, most = file, tried.Good.Len()
		}
	}
	return best, nil
}

// Encoded collects good rows, and counts the bad ones.
type Encoded struct {
	Good     *feature.Rows
	Bad      int64
	FirstBad []RowError
}

// AddBad counts so many bad rows, of which the first is given.
func (e *Encoded) AddBad(count int64, first RowError) {
	e.Bad += count
	if len(e.FirstBad) < namedBadRows {
		e.FirstBad = append(e.FirstBad, first)
	}
}

// EncodeChunk adds the rows of a chunk of a file that Detect has accepted. Its further arguments are those of [source.OpenChunk].
// The outcome depends on nothing else, unless ctx ends.
func (f Followed) EncodeChunk(
	ctx context.Context, to *Encoded, listed Listed, file source.File, chunk source.Chunk, before int64, last bool,
) {
	var encoder *feature.Encoder
	file, err := source.DescribeChunk(ctx, file, chunk.Bytes, f.Options.dialect(f.Encoding))
	if err == nil {
		file, encoder, err = f.bind(listed, file)
	}
	if err != nil {
		if data, ok := errors.AsType[*DataError](err); ok {
			err = data.Err
		}
		if filled := chunk.Filled(file.Layout); filled > 0 {
			to.AddBad(filled, RowError{Path: listed.Path, Line: before + 1, Cause: err.Error()})
		}
		return
	}
	rows := &RowReader{path: listed.Path, in: source.OpenChunk(file, chunk.Bytes, before, last), encoder: encoder}
	_ = rows.Encode(to, chunk.Lines) // A chunk has no error but its end.
}

// RowReader reads rows in order.
type RowReader struct {
	path    string
	in      *source.Reader
	encoder *feature.Encoder
	record  source.Record
}

// OpenGroups opens some row groups of a Parquet file that Detect has accepted.
func (f Followed) OpenGroups(ctx context.Context, listed Listed, file source.File, groups source.Split) (*RowReader, error) {
	file, encoder, err := f.bind(listed, file)
	if err != nil {
		return nil, err
	}
	in, err := source.OpenReader(ctx, file, groups, encoder.Wanted())
	if err != nil {
		return nil, err
	}
	return &RowReader{path: listed.Path, in: in, encoder: encoder}, nil
}

// Encode adds so many rows, bad ones included. If to is nil, it passes over them.
func (r *RowReader) Encode(to *Encoded, count int64) error {
	for range count {
		err := r.in.Next(&r.record)
		row, bad := errors.AsType[*RowError](err)
		switch {
		case errors.Is(err, io.EOF):
			return changed(r.path, "rows are missing")
		case err != nil && !bad:
			return err
		case to == nil:
		case bad:
			to.AddBad(1, *row)
		default:
			if cause := r.encoder.Append(to.Good, &r.record); cause != "" {
				to.AddBad(1, RowError{Path: r.path, Line: r.record.Line, Cause: cause})
			}
		}
	}
	return nil
}

// Close closes the file.
func (r *RowReader) Close() error { return r.in.Close() }

// Foreign returns the index of a detected file that cannot be learned from together with the others, or -1.
func (f Followed) Foreign(listed []Listed, files []source.File) int {
	files = slices.Clone(files)
	layouts := map[string]*source.Layout{}
	for i := range files {
		files[i].Layout = new(*files[i].Layout)
		listed[i].addColumns(&files[i])
		key := layoutKey(files[i].Layout)
		layouts[key] = cmp.Or(layouts[key], files[i].Layout)
		files[i].Layout = layouts[key]
	}
	err := reconcile(files, f.Options, nil)
	if err == nil {
		_, err = feature.NewLearner(files, f.Options.roles())
	}
	if data, ok := errors.AsType[*DataError](err); ok {
		return slices.IndexFunc(files, func(file source.File) bool { return file.Path == data.Path })
	}
	return -1
}

// keepingTime is keepingGroup for the column of the events' times.
func (o Options) keepingTime(enc *feature.Encoding) Options {
	if enc.Time == "" {
		return o
	}
	return o.keeping([]string{enc.Time})
}
