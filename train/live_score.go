package train

import (
	"context"
	"slices"
	"sync"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
	"github.com/muster/muster/train/nn"
)

// mostOutputs is the most cells in an answer.
const mostOutputs = 1 << 24

// Scores are the answer to one request.
type Scores struct {
	// Version scored every row.
	Version int64
	// Columns are those of muster predict, or of muster recommend.
	Columns []Column
	// Keys counts the ids that were looked up, and Unseen those of them that the model has no row for.
	Keys, Unseen int
}

// Score scores rows. A column of one cell stands for every row, and is encoded and looked up once.
// A model with deep layers also does its arithmetic once, which may change the last bits of a score.
// An error in the request has the gRPC code InvalidArgument, and names the column and the row, which counts from 1.
//
// Names match as they do for [Predictor.WriteCSV]. A column that the training data lacked is refused, and one that it had but the model
// does not read, such as the label, is ignored.
func (l *Live) Score(ctx context.Context, columns []Column) (Scores, error) {
	v, err := l.acquire()
	if err != nil {
		return Scores{}, err
	}
	defer v.release()
	m := v.model
	r, err := m.requests.encode(columns)
	if err != nil {
		return Scores{}, err
	}
	defer m.requests.recycle(r)
	if r.rows*len(m.outputs) > mostOutputs {
		return Scores{}, badRequest("%d rows of %d outputs are over the limit of %d in an answer", r.rows, len(m.outputs), mostOutputs)
	}
	answer := Scores{Version: v.number, Columns: withRoom(m.outputs, r.rows)}
	record := func(_ nn.Network, scores []float32) { r.appendPredictions(answer.Columns, m.heads, scores) }
	for lo := 0; lo < r.rows; lo += r.batch.Len() {
		if err := ctx.Err(); err != nil {
			return Scores{}, err
		}
		r.encoder.Fill(&r.batch, lo, scoringRows)
		if err := v.predictor.scoreRequest(ctx, &r.batch, &answer, record); err != nil {
			return Scores{}, err
		}
	}
	return answer, nil
}

// scoreRequest is [Predictor.score] for a batch of a request, whose ids it also counts in the answer.
func (p *Predictor) scoreRequest(ctx context.Context, batch *feature.Batch, answer *Scores, use func(nn.Network, []float32)) error {
	if p.module == nil {
		return p.withScorer(&batch.Rows, batch.Lookups, batch.Index, func(s *scorer) error {
			// This comes first, as the arithmetic would push the tables' indexes out of the processor's cache.
			answer.countIDs(batch, &p.weights, s)
			return useFinite(s.Network, s.SharedScores(batch.Shared), use)
		})
	}
	if err := p.score(ctx, &batch.Rows, use); err != nil {
		return err
	}
	batch.LeaveOutIDs(p.unreadFields())
	answer.countIDs(batch, &p.weights, nil)
	return nil
}

// withRoom returns a copy of empty columns of text or floats, with room for so many rows.
func withRoom(empty []Column, rows int) []Column {
	columns := slices.Clone(empty)
	for i := range columns {
		if columns[i].Kind == Text {
			columns[i].Text = make([]string, 0, rows)
		} else {
			columns[i].Floats = make([]float64, 0, rows)
		}
	}
	return columns
}

// request is the memory that one request works in.
type request struct {
	encoder       *feature.ColumnEncoder
	columns       []source.Column
	rows          int
	batch         feature.Batch
	probabilities []float64
}

// requests keeps that memory between the requests that one encoding reads.
type requests struct {
	enc  *feature.Encoding
	pool sync.Pool
}

// encode returns a request whose encoder has taken the columns. The caller recycles it.
func (s *requests) encode(columns []Column) (_ *request, err error) {
	r, pooled := s.pool.Get().(*request)
	if !pooled {
		r = &request{}
		if r.encoder, err = feature.NewColumnEncoder(s.enc); err != nil {
			return nil, badModel(err)
		}
	}
	if err := r.encode(columns); err != nil {
		s.recycle(r)
		return nil, err
	}
	return r, nil
}

func (s *requests) recycle(r *request) {
	// The cells are the caller's.
	clear(r.columns)
	r.columns = r.columns[:0]
	s.pool.Put(r)
}

func (r *request) encode(columns []Column) (err error) {
	// These are empty, as recycle has cleared them.
	r.columns = compute.Resize(r.columns, len(columns))
	for i := range columns {
		if err := columns[i].lend(&r.columns[i]); err != nil {
			return err
		}
	}
	if r.rows, err = r.encoder.Encode(r.columns); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

// appendPredictions adds a batch's rows to the columns of [outputsOf].
func (r *request) appendPredictions(columns []Column, heads []feature.Head, scores []float32) {
	width := len(scores) / r.batch.Len()
	for _, head := range heads {
		own := columns[:1]
		if head.Task == feature.Multiclass {
			own = columns[:1+len(head.Classes)]
		}
		columns = columns[len(own):]
		for row := range slices.Chunk(scores, width) {
			p := predictionOf(head, head.Scores(row), r.probabilities)
			r.probabilities = p.Probabilities
			if head.Task != feature.Multiclass {
				own[0].Floats = append(own[0].Floats, p.Value)
				continue
			}
			own[0].Text = append(own[0].Text, p.Class)
			for k, probability := range p.Probabilities {
				own[1+k].Floats = append(own[1+k].Floats, probability)
			}
		}
	}
}

// countIDs counts the ids of a batch. The scorer is nil, or has been given that batch.
func (s *Scores) countIDs(batch *feature.Batch, w *weights, scorer *scorer) {
	var rows []float32
	width := 0
	if scorer != nil {
		if i := slices.IndexFunc(scorer.Parameters, func(p *nn.Parameter) bool { return p.Table }); i >= 0 {
			rows, width = scorer.Parameters[i].Value, scorer.Parameters[i].Size()
		}
	}
	s.Keys += len(batch.IDs)
	for _, place := range batch.IDs {
		// A key that a table lacks gets zeros, so any other row saves a second search.
		if width > 0 && rows[int(scorer.cache.places[place])*width] != 0 {
			continue
		}
		if !w.has(batch.Lookups[place]) {
			s.Unseen++
		}
	}
}
