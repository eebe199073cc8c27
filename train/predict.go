package train

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/internal/python"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/train/nn"
)

// scoringRows is the size of a batch that is only scored.
const scoringRows = 512

// Predictor is a saved model. It needs no cluster, and is safe for concurrent use.
type Predictor struct {
	// dir is where the model was loaded from, and names it in a comparison.
	dir         string
	description saved.Description
	weights
	// sizes has the length of each dense parameter, and the width of each table.
	sizes   []int
	scorers *sync.Pool
	// module is nil unless the model is a PyTorch module.
	module *moduleScorer
	// view is set in a model that has no weights of its own, and serves only for evaluating some labels of another.
	view *headView

	// open is held for reading while the weights are in use. Close sets file to nil.
	open sync.RWMutex
	file *saved.Model
}

// weights are those of one version of a model. Each parameter has an entry in both lists, of which one is nil.
type weights struct {
	// id tells them from all others in the process.
	id     uint64
	dense  [][]float32
	tables []rowFinder
	// items is set in retrieval on a stream, whose items change with the weights.
	items *catalog.Values
}

// rowFinder is a table whose rows do not change, such as a [saved.Index].
type rowFinder interface {
	Lookup(rows []float32, keys []uint64, width int)
	Has(key uint64) bool
}

var lastWeightsID atomic.Uint64

func newWeights(parameters int) weights {
	return weights{id: lastWeightsID.Add(1), dense: make([][]float32, parameters), tables: make([]rowFinder, parameters)}
}

func (w *weights) has(key uint64) bool {
	for _, table := range w.tables {
		if table != nil && table.Has(key) {
			return true
		}
	}
	return false
}

// Load opens the model in dir, which is a job's folder or its subfolder "model".
// It takes its own copy of the weights, so the files may then be overwritten or removed. A copy of
// over 256 MiB is kept under TMPDIR, as is a model from S3. Only the download is bounded by ctx.
//
// A PyTorch module's code runs in a Python interpreter, which starts when the first rows are scored.
//
// Of a job that follows a stream it opens the latest version that is sound.
func Load(ctx context.Context, dir string) (*Predictor, error) { return LoadVersion(ctx, dir, 0) }

// LoadVersion is [Load] for one of the versions that a job has published. For 0 it is Load.
func LoadVersion(ctx context.Context, dir string, version int64) (*Predictor, error) {
	file, err := saved.OpenNumbered(ctx, dir, version)
	if err != nil {
		return nil, badModel(err)
	}
	return newPredictor(dir, file, newInterpreters(1, python.Options{}))
}

// newPredictor takes a model over, and closes it if it fails. Only a module uses the interpreters.
func newPredictor(dir string, file *saved.Model, pool *interpreters) (*Predictor, error) {
	p := &Predictor{dir: dir, description: file.Description, file: file, weights: newWeights(len(file.Weights)), scorers: new(sync.Pool)}
	p.items = file.Items
	m, err := model.New(file.Network, file.Encoding)
	var indexes []*saved.Index
	if err == nil {
		indexes, err = saved.NewIndexes(file.Weights)
	}
	for i := 0; err == nil && i < len(file.Weights); i++ {
		p.sizes = append(p.sizes, m.Parameters[i].Size())
		if m.Parameters[i].Table {
			p.tables[i] = indexes[i]
		} else {
			p.dense[i] = file.Weights[i].Values
		}
	}
	if err == nil && file.Network.Module != nil {
		p.module, err = newModuleScorer(file.Description, pool)
	}
	if err != nil {
		return nil, badModel(errors.Join(err, file.Close()))
	}
	return p, nil
}

// Version returns the number of the published version that was loaded, or 0 for a finished job's model or after Close.
// If a later version was passed over as damaged, it also says why.
func (p *Predictor) Version() (number int64, passedOver error) {
	p.open.RLock()
	defer p.open.RUnlock()
	if p.file == nil || p.file.Published == nil {
		return 0, nil
	}
	return p.file.Published.Number, p.file.PassedOver
}

// Close frees the weights, and ends a module's interpreter.
func (p *Predictor) Close() error {
	p.open.Lock()
	defer p.open.Unlock()
	file := p.file
	p.file = nil
	if file == nil {
		return nil
	}
	if p.module != nil {
		p.module.pool.close()
	}
	return file.Close()
}

// Classes names the classes, the negative one first in a binary task. A regression has none,
// and those of several labels are in [Predictor.Labels].
func (p *Predictor) Classes() []string { return slices.Clone(p.description.Encoding.Classes) }

// Label is one thing that a model predicts.
type Label struct {
	// Name is that of the column.
	Name string `json:"name"`
	// Task is binary, multiclass or regression.
	Task string `json:"task"`
	// Classes are ordered as those of [Predictor.Classes].
	Classes []string `json:"classes,omitempty"`
}

// Labels returns what the model predicts, in the order of data.labels.
func (p *Predictor) Labels() []Label { return labelsOf(p.description.Encoding) }

func labelsOf(enc *feature.Encoding) (labels []Label) {
	for _, head := range enc.Heads() {
		labels = append(labels, Label{Name: head.Name, Task: string(head.Task), Classes: slices.Clone(head.Classes)})
	}
	return labels
}

// Prediction is the model's answer for one row.
type Prediction struct {
	// Value is the probability of the positive class, the probability of the
	// likeliest of several classes, or a regression's estimate.
	Value float64
	// Class is the likeliest class, and Probabilities follow the order of
	// [Predictor.Classes]. A regression has neither.
	Class         string
	Probabilities []float64
	// Labels is all that is set if the model has several labels. It has a prediction for each of [Predictor.Labels].
	Labels []Prediction
}

// Predict scores rows of text cells. With no column names, cells are matched by position.
// Numbers are read with the training data's decimal mark.
func (p *Predictor) Predict(columns []string, rows [][]string) ([]Prediction, error) {
	enc := p.description.Encoding
	encoded, err := dataset.Encode(enc, columns, rows)
	if err != nil {
		return nil, explain(err)
	}
	predictions := make([]Prediction, 0, len(rows))
	heads := enc.Heads()
	var batch feature.Rows
	for lo := 0; lo < len(rows); lo += scoringRows {
		batch.TakeRange(encoded, lo, min(lo+scoringRows, len(rows)))
		if err := p.score(context.Background(), &batch, func(_ nn.Network, scores []float32) {
			for row := range slices.Chunk(scores, enc.Outputs()) {
				predictions = append(predictions, predictionOfRow(heads, row))
			}
		}); err != nil {
			return nil, err
		}
	}
	return predictions, nil
}

// Forward runs the network on rows, given as for Predict, and then passes the network to read. That lets a program see what its own
// model computed on the way, such as the output of a tower. A PyTorch module has no network in Go, so read gets nil.
func (p *Predictor) Forward(columns []string, rows [][]string, read func(nn.Network)) error {
	encoded, err := dataset.Encode(p.description.Encoding, columns, rows)
	if err != nil {
		return explain(err)
	}
	return p.score(context.Background(), encoded, func(network nn.Network, _ []float32) { read(network) })
}

// predictionOfRow turns all the scores of a row into its prediction.
func predictionOfRow(heads []feature.Head, scores []float32) Prediction {
	if len(heads) == 1 {
		return predictionOf(heads[0], scores, nil)
	}
	var p Prediction
	for _, head := range heads {
		p.Labels = append(p.Labels, predictionOf(head, head.Scores(scores), nil))
	}
	return p
}

// predictionOf turns one head's scores into its prediction, whose probabilities may use the memory given.
func predictionOf(head feature.Head, scores []float32, memory []float64) Prediction {
	if head.Task == feature.Regression || head.Task == feature.Retrieval {
		return Prediction{Value: float64(scores[0])}
	}
	if head.Task == feature.Binary {
		scores = []float32{0, scores[0]}
	}
	top, total, shares := slices.Max(scores), 0.0, memory[:0]
	for _, score := range scores {
		share := 1.0
		if score != top {
			share = math.Exp(float64(score) - float64(top))
		}
		shares, total = append(shares, share), total+share
	}
	for k := range shares {
		shares[k] /= total
	}
	likeliest := slices.Index(scores, top)
	p := Prediction{Value: shares[likeliest], Class: head.Classes[likeliest], Probabilities: shares}
	if head.Task == feature.Binary {
		p.Value = shares[1]
	}
	return p
}

// knows reports whether any table has a row for a key. A closed model knows none.
func (p *Predictor) knows(key uint64) bool {
	if p.view != nil {
		return p.view.whole.knows(key)
	}
	p.open.RLock()
	defer p.open.RUnlock()
	return p.file != nil && p.has(key)
}
