package model

import (
	"math"

	"github.com/muster/muster/train/internal/feature"
)

// Rates here are shares of the learning rate. Adagrad moves every weight about as far,
// so the more weights feed one sum, the lower their rate.

func linearRate(enc *feature.Encoding) float32 {
	if enc.Sparse() {
		return 1
	}
	return sumRate(len(enc.Fields))
}

func sumRate(terms int) float32 { return float32(min(6/math.Sqrt(float64(terms)), 2)) }

func hiddenRate(inputs int) float32 { return float32(min(4/math.Sqrt(float64(inputs)), 0.4)) }

// Evidence says how much a model has to learn from. Its rates and penalties follow from that, and play no part in a score.
type Evidence struct {
	// Rows counts the rows of an epoch, and those of the jobs that a warm start goes on from.
	Rows int64 `json:"rows"`
	// Positives is the share of those rows that are positive, in a binary task.
	Positives float64 `json:"positives,omitempty"`
}

// noise is the size of an example's gradient, where 1 is that for a fair coin.
func (e Evidence) noise(enc *feature.Encoding) float64 {
	switch {
	case enc.Task == feature.Regression:
		return 2
	case e.Positives > 0 && e.Positives < 1:
		return 2 * math.Sqrt(e.Positives*(1-e.Positives))
	}
	return 1
}

// restraint scales the penalties. Embeddings start near a saddle, and leave it only along interactions that pull harder than their
// penalty. That should lie just above the pull of noise, which falls with the root of the rows.
func (e Evidence) restraint(enc *feature.Encoding) float64 {
	const fewRows = 75_000
	return e.noise(enc) * min(math.Sqrt(fewRows/float64(e.Rows)), 1)
}

// tuning holds the rates, starting values and penalties that depend on the data.
type tuning struct {
	embeddingStart, embeddingRate, embeddingSquares, embeddingL2 float64
	linearL2, numericRate, numericL1, numericL2                  float64
	// deepShare scales the hidden layers' rate, and the start of the last layer.
	deepShare, deepL2 float64
	// pairL2 holds each pair's weight near 1, and meanPairL2 their mean, which would otherwise grow to escape the embeddings' penalty.
	pairL2, meanPairL2 float64
}

// untuned is for a spec without evidence. The jobs and models of v0.1 have none, and their variables were declared with these values.
var untuned = tuning{embeddingStart: 0.02, embeddingRate: 0.2, embeddingL2: 0.01, numericRate: 1, deepShare: 1}

// tuneLinear matters where there are few rows for each number. The slopes are then most of what can be learned.
func tuneLinear(spec Spec, enc *feature.Encoding) tuning {
	if spec.Evidence.Rows == 0 {
		return untuned
	}
	const ampleRows, scoreVariance = 50, 20
	t, rowsPerNumber := untuned, float64(spec.Evidence.Rows)/float64(max(enc.DenseWidth(), 1))
	t.deepShare = min(rowsPerNumber/ampleRows, 1)
	t.numericRate = min(1/t.deepShare, 4)
	// This is a normal prior on each slope, under which their sum has that variance.
	t.numericL2 = 1 / (scoreVariance * rowsPerNumber)
	// Of very many columns most are idle, as a rule, and a Laplace prior of about that variance finds the others.
	t.numericL1 = (1 - t.deepShare) * 0.25 / math.Sqrt(rowsPerNumber*float64(spec.Evidence.Rows))
	return t
}

// tunePairs lets the embeddings learn fast enough to leave their saddle within an epoch or two.
// They are slowed where there are too few rows for each pair of fields to tell an interaction from noise, or very many pairs.
func tunePairs(spec Spec, enc *feature.Encoding) tuning {
	t := tuneLinear(spec, enc)
	if spec.Evidence.Rows == 0 {
		return t
	}
	noise, restraint := spec.Evidence.noise(enc), spec.Evidence.restraint(enc)
	t.embeddingStart = 0.01
	t.embeddingRate = 1.8 * min(pairEvidence(spec, enc), steadyShare(enc))
	t.embeddingSquares = 0.5 * noise * noise
	// Each further partner of a key brings more noise.
	t.embeddingL2 = 0.05 * restraint * min(math.Sqrt(max(keysInRow(enc)-1, 1))/3, 1)
	t.linearL2 = 0.01 * restraint
	t.deepL2 = 0.002 * restraint
	t.pairL2, t.meanPairL2 = 0.0002*restraint, 0.02*restraint
	return t
}

// tuneFactors is for mf, whose embeddings are most of the model.
func tuneFactors(spec Spec, enc *feature.Encoding) tuning {
	t := tuneLinear(spec, enc)
	t.embeddingRate, t.embeddingL2 = 1, 0.07
	if spec.Evidence.Rows > 0 {
		noise := spec.Evidence.noise(enc)
		t.embeddingRate = 2 / max(noise, 1)
		t.embeddingSquares = 0.1 * min(noise*noise, 1)
		t.embeddingL2 = 0.018 * noise * spec.Evidence.restraint(enc)
	}
	return t
}

// tuneLayers is for mlp. Nothing but their rate keeps its embeddings from learning rare keys by heart.
func tuneLayers(spec Spec, enc *feature.Encoding) tuning {
	t := untuned
	if spec.Evidence.Rows > 0 {
		keys := keysInRow(enc)
		t.embeddingRate = min(max(float64(spec.Evidence.Rows)/(1000*keys*keys), 0.2), 2)
		t.embeddingL2 = 0.01 * min(spec.Evidence.restraint(enc), 1)
	}
	return t
}

// pairEvidence is 1 where there are ample rows for each pair of a row's keys, and falls to a tenth.
func pairEvidence(spec Spec, enc *feature.Encoding) float64 {
	const ampleRows = 150
	keys := keysInRow(enc)
	return min(max(float64(spec.Evidence.Rows)/(ampleRows*keys*keys), 0.1), 1)
}

// steadyShare is the share of the embeddings' rate that a score can bear. A step moves every pair of a row's keys, so with many keys
// the full rate drowns the interactions in noise, and the model ends below a linear one.
func steadyShare(enc *feature.Encoding) float64 {
	const fewKeys = 14
	return min(fewKeys/keysInRow(enc), 1)
}

// keysInRow is the number of fields, or the usual number of features in a row of sparse data.
func keysInRow(enc *feature.Encoding) float64 {
	keys := float64(max(len(enc.Fields), 1))
	if counts := enc.Indexes; counts != nil && counts.Rows > 0 {
		keys = max(keys, float64(counts.Entries)/float64(counts.Rows))
	}
	return keys
}

// usualSizes gives wider embeddings to fewer fields, so that a row costs about the same.
func usualSizes(enc *feature.Encoding) (dim int, hidden []int) {
	const rowWidth = 200
	dim, hidden = 64, []int{64, 32}
	for dim > 8 && float64(dim)*keysInRow(enc) > rowWidth {
		dim /= 2
	}
	if len(enc.Vectors) > 0 {
		hidden = []int{256, 128}
	}
	return dim, hidden
}
