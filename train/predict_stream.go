package train

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/inorder"
	"github.com/muster/muster/train/nn"
)

// Input names files to score.
type Input struct {
	// Paths are files, globs or folders.
	Paths []string
	// Options say how to read the files. The model decides what the columns mean, so an option about that is refused unless it agrees
	// with the model. Missing adds to the model's own words for a missing value.
	Options DataOptions
	// Exclude names files with pairs of a user and an item, which are left out wherever items are ranked.
	Exclude []string
	// Note, unless it is nil, is given a line for each column that differs much from the training data, once all rows are scored.
	Note func(line string)
}

// streamed is what was learned of files while they were scored.
type streamed struct {
	badRows int64
	survey  *feature.Survey
}

// scoredBatch is a batch with its scores, and with room for the text that is made of them.
type scoredBatch struct {
	dataset.Batch
	scores []float32
	text   []byte
}

// stream scores files batch by batch, in input order. Data that is written unlike the training data is refused before the first batch.
func (p *Predictor) stream(
	ctx context.Context, in Input, want dataset.StreamOptions, use func(*dataset.Batch, []float32) error,
) (*streamed, error) {
	return p.streamPrepared(ctx, in, want, func(*scoredBatch) {}, func(b *scoredBatch) error { return use(&b.Batch, b.scores) })
}

// streamPrepared is stream with a step that prepares each batch for its use. Batches are scored and prepared on all cores.
// They have the same rows however many cores there are, and so the same scores.
func (p *Predictor) streamPrepared(
	ctx context.Context, in Input, want dataset.StreamOptions, prepare func(*scoredBatch), use func(*scoredBatch) error,
) (*streamed, error) {
	enc := p.description.Encoding
	want.Known, want.ReadAhead = p.knows, true
	stream, err := openChecked(ctx, enc, in, want)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	// An evaluation may read the files again, with another model.
	if !want.Labels {
		storage.LastPassOfStdin(ctx)
	}
	batches := p.startScoring(ctx, stream, prepare)
	defer batches.Close()
	for {
		batch, err := batches.Next()
		if errors.Is(err, errNoMoreRows) {
			break
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if err := use(batch); err != nil {
			return nil, err
		}
	}
	survey := stream.Survey()
	survey.MarkUnread(enc, p.unreadFields())
	if in.Note != nil {
		for _, line := range survey.Notes(enc) {
			in.Note(line)
		}
	}
	return &streamed{badRows: stream.BadRows(), survey: survey}, nil
}

// errNoMoreRows stands for io.EOF, which the error of a lost interpreter may wrap.
var errNoMoreRows = errors.New("there are no more rows")

// startScoring returns the queue of a stream's scored batches, which errNoMoreRows ends.
func (p *Predictor) startScoring(ctx context.Context, stream *dataset.Stream, prepare func(*scoredBatch)) *inorder.Queue[scoredBatch] {
	workers := inorder.Workers()
	if p.description.Network.Module != nil {
		// A module has one interpreter, which then sees the batches in their order.
		workers = 1
	}
	read := func(ctx context.Context, b *scoredBatch) error {
		err := stream.Fill(ctx, &b.Batch, scoringRows)
		if errors.Is(err, io.EOF) {
			return errNoMoreRows
		}
		return explain(err)
	}
	score := func(_ int, b *scoredBatch) error {
		if err := p.score(ctx, b.Rows, func(_ nn.Network, lent []float32) { b.scores = append(b.scores[:0], lent...) }); err != nil {
			return err
		}
		prepare(b)
		return nil
	}
	return inorder.Start(ctx, workers, read, score)
}

// openChecked opens files for a saved model, unless their options or their first rows disagree with it.
func openChecked(ctx context.Context, enc *feature.Encoding, in Input, want dataset.StreamOptions) (*dataset.Stream, error) {
	if err := checkTarget("the model", enc, in.Options); err != nil {
		return nil, err
	}
	if err := new(dataset.Scanner).Agree(ctx, in.Paths, dataset.Options(in.Options), enc); err != nil {
		return nil, explain(err)
	}
	stream, err := dataset.OpenStream(ctx, in.Paths, dataset.Options(in.Options), enc, want)
	if err != nil {
		return nil, explain(err)
	}
	if err := stream.Preview(ctx); err != nil {
		// The stream has opened no file of its own yet.
		_ = stream.Close()
		return nil, explain(err)
	}
	return stream, nil
}
