package model

import (
	"math"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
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

// newEmbedding returns the table of embeddings. They overfit easily, so they learn slowly,
// except in mf, where they are most of the model and a penalty holds them back.
func newEmbedding(spec Spec) *nn.Parameter {
	table := nn.NewTable("embedding", spec.Dim, 0.02)
	table.Rate, table.L2 = 0.2, 0.01
	if spec.Type == MF {
		table.Rate, table.L2 = 1, 0.07
	}
	return table
}
