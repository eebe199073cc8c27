package dataset

import (
	"context"
	"errors"
	"io"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/inorder"
	"github.com/muster/muster/train/internal/source"
)

// mostBlockValues bounds the keys and dense features of a block, as a short line may stand for a row of many fields.
const mostBlockValues = 1 << 19

// block is some lines of a file of text, and the rows that a worker has made of them.
type block struct {
	text []byte
	// sound says that the text is whole rows, none of them bad. Only then does the rest hold.
	sound bool
	batch Batch
	// starts has each row's offset in the text.
	starts []int64
	span   source.Position
}

// blockDecoder is one worker's means to decode blocks.
type blockDecoder struct {
	rows   *rowDecoder
	parser *source.BlockParser
	record source.Record
}

func (d *blockDecoder) decode(b *block) (sound bool) {
	b.starts = b.starts[:0]
	d.parser.Begin(b.text)
	for rows := b.batch.Rows; len(rows.Keys)+len(rows.Dense) < mostBlockValues; {
		if err := d.parser.Next(&d.record); err != nil {
			b.span = d.parser.Span()
			return errors.Is(err, io.EOF)
		}
		if d.rows.add(&b.batch, &d.record) != "" {
			return false
		}
		b.starts = append(b.starts, d.record.Offset)
	}
	return false
}

// readAhead decodes a file of text on all cores, ahead of the file's own reader. Each block either gives its rows as they are,
// or gives that reader its text.
type readAhead struct {
	in     *source.Reader
	blocks *inorder.Queue[block]
	// Of the current block, either the rows from row up to rows are still to be taken, or the unread text is.
	current   *block
	row, rows int
	unread    []byte

	// These serve to parse again the few rows that the checker samples.
	parser *source.BlockParser
	record source.Record
}

// startReadAhead takes over the bytes of a reader that has just been opened with ctx.
func startReadAhead(ctx context.Context, in *source.Reader, file source.File, enc *feature.Encoding, want StreamOptions) *readAhead {
	a := &readAhead{in: in, parser: source.NewBlockParser(file, !want.Labels)}
	cutter := in.Divert(a, storage.IsStdin(ctx, file.Path))
	cut := func(_ context.Context, b *block) (err error) {
		b.text, err = cutter.Next(b.text)
		return err
	}
	// A small file needs only one of these.
	decoders := make([]*blockDecoder, inorder.Workers())
	decode := func(worker int, b *block) error {
		if decoders[worker] == nil {
			rows, err := newRowDecoder(enc, file, want)
			if err != nil {
				return err
			}
			decoders[worker] = &blockDecoder{rows: rows, parser: source.NewBlockParser(file, !want.Labels)}
		}
		b.batch.reset(enc, want)
		b.sound = decoders[worker].decode(b)
		return nil
	}
	a.blocks = inorder.Start(ctx, len(decoders), cut, decode)
	return a
}

// hasRows reports whether the next rows have been decoded. If not, the file's reader finds what comes next, be that an error.
func (a *readAhead) hasRows() bool {
	for a.row == a.rows {
		if len(a.unread) > 0 || !a.in.Drained() {
			return false
		}
		next, err := a.blocks.Next()
		if err != nil {
			return false
		}
		if next.sound && a.in.SkipBlock(next.span) {
			a.current, a.row, a.rows = next, 0, len(next.starts)
		} else {
			a.unread = next.text
		}
	}
	return true
}

// Read gives the file's reader the text that it must parse itself. It stops at a block's end, where decoded rows may follow again.
func (a *readAhead) Read(p []byte) (int, error) {
	if len(a.unread) == 0 {
		next, err := a.blocks.Next()
		if err != nil {
			return 0, err
		}
		a.unread = next.text
	}
	n := copy(p, a.unread)
	a.unread = a.unread[n:]
	return n, nil
}

// take moves up to most decoded rows to a batch, and shows them to the checker.
func (a *readAhead) take(batch *Batch, most int, checker *feature.Checker) error {
	end := a.row + min(most, a.rows-a.row)
	batch.appendRange(&a.current.batch, a.row, end)
	for ; a.row < end; a.row++ {
		if !checker.Count() {
			continue
		}
		a.parser.Begin(a.current.text[a.current.starts[a.row]:])
		if err := a.parser.Next(&a.record); err != nil {
			return err
		}
		checker.Keep(&a.record)
	}
	return nil
}
