package train

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/follow/files"
	"github.com/muster/muster/train/internal/follow/kafka"
	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/worker"
)

// streamArgs asks for a piece of a stream. Of its Data, only the source is set.
type streamArgs struct {
	stepArgs
	// Stream holds a streamInfo.
	Stream  closure.Blob
	Piece   streamPiece
	BadRows ps.Counter
	// RecentRows is the most rows whose scores are wanted.
	RecentRows int
	// Expires says that pushes must carry the time of their events.
	Expires bool
	// ItemTables is set in retrieval.
	ItemTables *itemTables `cbor:",omitempty"`
}

type streamResult struct {
	stepResult
	// Good counts the piece's examples. Only the first piece of a range tells of the rows that were Read, of which some are Bad,
	// and of those that are Lost.
	Good, Read, Bad, Lost int64
	LostFiles             []string
	FirstBad              []dataset.RowError
	// Empty has the columns for which none of the good rows that were read has a value.
	Empty []int
	// Scored has the last rows, with the scores that they had before they were trained on.
	Scored metric.Scored
	// Earliest and Latest bound the times that its pushes carried, in seconds since 1970. They are 0 if none did.
	Earliest, Latest int64
}

var trainStream = closure.Register("train/stream", func(ctx context.Context, a streamArgs) (streamResult, error) {
	reader, err := streamReaders.Get(ctx, a.Stream)
	if err != nil {
		return streamResult{}, err
	}
	rows, err := reader.read(ctx, a.Piece)
	if err != nil {
		return streamResult{}, explain(err)
	}
	return withEngine(ctx, a.assignment, func(s *stepper) (streamResult, error) { return s.trainInOrder(ctx, a, rows) })
})

// trainInOrder makes one push for each batch of a piece, and notes the scores of each batch's forward pass.
func (s *stepper) trainInOrder(ctx context.Context, a streamArgs, rows follow.Rows) (total streamResult, err error) {
	negatives, heads := a.Data.Source.Negatives, s.encoding.Heads()
	a.Objective.Shift = float32(-math.Log(negatives.Rate()))
	var items *itemWriter
	if a.ItemTables != nil {
		if items, err = s.drawFromStream(ctx, *a.ItemTables, rows.Good); err != nil {
			return total, err
		}
	}
	for b := a.Piece.First; b < a.Piece.End; b++ {
		s.order = s.order[:0]
		for i, end := a.Piece.firstRow(rows, b), a.Piece.firstRow(rows, b+1); i < end; i++ {
			s.order = append(s.order, int32(i))
		}
		s.draw(a.stepArgs, rows.Good, s.order)
		// A batch with no rows still makes its push, so that the later ones keep their names if a log has lost rows between two attempts.
		r, err := s.trainBatch(ctx, a.stepArgs, len(s.order), b)
		if err != nil {
			return total, err
		}
		if b == 0 {
			s.ops = append(s.ops, a.BadRows.AddOp(rows.Bad))
			total.Read = int64(rows.Good.Len()) + rows.Bad
			total.Empty = s.encoding.EmptyColumns(rows.Good)
			total.Bad, total.FirstBad, total.Lost, total.LostFiles = rows.Bad, rows.FirstBad, rows.Lost, rows.LostFiles
		}
		if items != nil && len(s.drawn) > 0 {
			s.ops = items.push(s.ops, &s.batch, s.drawn, a.Shuffle)
		}
		if a.Expires && len(s.drawn) > 0 {
			s.datePush(a.Piece.Range.Arrived, &total)
		}
		total.add(r)
		total.Good += int64(len(s.order))
		switch {
		case len(s.drawn) == 0:
		case items != nil:
			total.Scored.AddSampled(&s.batch, r.Loss, r.Weight)
		default:
			total.Scored.Add(heads, &s.batch, s.TrainedScores(a.Objective.Shift), negatives.Rate())
		}
		total.Scored.KeepLast(len(heads), a.RecentRows)
	}
	return total, s.flush(ctx)
}

// firstRow returns the index of a batch's first row among the good rows of the piece's range.
func (p streamPiece) firstRow(rows follow.Rows, batch int) int {
	if batch == p.Batches {
		return rows.Good.Len()
	}
	place := int(int64(batch) * p.Range.Rows / int64(p.Batches))
	if rows.Places == nil {
		return min(place, rows.Good.Len())
	}
	index, _ := slices.BinarySearch(rows.Places, int32(place))
	return index
}

// streamInfo is what a worker needs to read a stream.
type streamInfo struct {
	Encoding *feature.Encoding
	Options  DataOptions
	Files    FileOptions
	// Topic is nil for files.
	Topic *kafka.Config
}

func broadcastStream(c *coordinator.Coordinator, info streamInfo) (closure.Blob, error) {
	content, err := codec.EncodeAnySize(info)
	if err != nil {
		return closure.Blob{}, err
	}
	return c.Broadcast(content)
}

// streamReader reads one stream on a worker, which closes it when it drops it.
type streamReader struct {
	follow.Reader

	// In sync mode each batch of a range is a closure, so the reader holds on to the range that it has read last.
	mu    sync.Mutex
	where []byte
	rows  follow.Rows
}

var streamReaders = worker.NewResource(func(ctx context.Context, blob closure.Blob) (*streamReader, error) {
	content, err := worker.Fetch(ctx, blob)
	if err != nil {
		return nil, err
	}
	info, err := codec.Decode[streamInfo](content)
	if err != nil {
		return nil, err
	}
	r := new(streamReader)
	if info.Topic != nil {
		r.Reader, err = kafka.NewReader(*info.Topic, info.Encoding)
	} else {
		config := files.Config{Options: files.Options(info.Files), Data: dataset.Options(info.Options)}
		r.Reader, err = files.NewReader(config, info.Encoding)
	}
	return r, explain(err)
})

// read returns the rows of a piece's range, which must not be changed.
func (r *streamReader) read(ctx context.Context, p streamPiece) (follow.Rows, error) {
	if p.End-p.First == p.Batches {
		return r.readAnew(ctx, p.Range)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !bytes.Equal(r.where, p.Range.Where) {
		rows, err := r.readAnew(ctx, p.Range)
		if err != nil {
			return rows, err
		}
		r.where, r.rows = p.Range.Where, rows
	}
	return r.rows, nil
}

// readAnew passes through the worker's cache, which keeps nothing of it, so that the time counts as reading.
func (r *streamReader) readAnew(ctx context.Context, at follow.Range) (rows follow.Rows, err error) {
	_, err = worker.Cached(ctx, "stream", func() (cachedPiece, error) {
		rows, err = r.Read(ctx, at)
		return cachedPiece{once: true}, err
	})
	return rows, err
}

// standInRows returns rows that have an encoding's shape. A module is tried on them, as a stream may have none yet.
func standInRows(enc *feature.Encoding, count int) *feature.Rows {
	rows := enc.NewRows(count)
	for row := range count {
		for field := range enc.Fields {
			rows.Keys = append(rows.Keys, compute.HashName("stand-in", uint64(row), uint64(field)))
			rows.Values, rows.Fields = append(rows.Values, 1), append(rows.Fields, uint16(field))
		}
		rows.Offsets = append(rows.Offsets, uint32(len(rows.Keys)))
		rows.Dense = append(rows.Dense, slices.Repeat([]float32{float32(row) / float32(count)}, enc.DenseWidth())...)
		rows.Labels = append(rows.Labels, slices.Repeat([]float32{float32(row % 2)}, len(enc.Heads()))...)
		if enc.Weighted() {
			rows.Weights = append(rows.Weights, 1)
		}
	}
	return rows
}
