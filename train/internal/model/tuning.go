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

// slowEmbedding returns a table of embeddings. They overfit easily, so they learn slowly.
func slowEmbedding(spec Spec, _ *feature.Encoding) *nn.Parameter {
	table := nn.NewTable("embedding", spec.Dim, 0.02)
	table.Rate, table.L2 = 0.2, 0.01
	return table
}

// factorEmbedding returns the embeddings of mf, where they are most of the model and a penalty holds them back.
func factorEmbedding(spec Spec, _ *feature.Encoding) *nn.Parameter {
	table := nn.NewTable("embedding", spec.Dim, 0.02)
	table.Rate, table.L2 = 1, 0.07
	return table
}

func usualSizes(enc *feature.Encoding, _ int64) (dim int, hidden []int) {
	dim, hidden = 8, []int{64, 32}
	if usedColumns(enc) <= 2 {
		dim = 32
	}
	if len(enc.Vectors) > 0 {
		hidden = []int{256, 128}
	}
	return dim, hidden
}

// usedColumns counts the columns that have fields. One column may have several.
func usedColumns(enc *feature.Encoding) int {
	columns := map[int]bool{}
	for _, f := range enc.Fields {
		columns[f.Column] = true
	}
	return len(columns)
}
