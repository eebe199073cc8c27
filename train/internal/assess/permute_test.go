package assess

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

// The model is the sum of every 50th column, and a little of each of the others.
func TestAmongHundredsOfColumnsOnlyThoseThatMatterGetEveryRow(t *testing.T) {
	const columns, rows, every = 400, 1000, 50
	enc := &feature.Encoding{Task: feature.Regression}
	for c := range columns {
		enc.Columns = append(enc.Columns, feature.Column{Name: fmt.Sprint(c)})
		enc.Fields = append(enc.Fields, feature.Field{Kind: feature.Numeric, Column: c})
	}
	enc.Columns = append(enc.Columns, feature.Column{Name: "y", Role: feature.RoleLabel})
	model := func(dense []float32) (sum float32) {
		for c, x := range dense {
			if c%every != every-1 {
				x /= 100
			}
			sum += x
		}
		return sum
	}
	random := rand.New(rand.NewPCG(1, 1))
	p := NewPermuter(enc)
	for range rows {
		dense := make([]float32, columns)
		for c := range dense {
			dense[c] = float32(random.NormFloat64())
		}
		p.Add(&feature.Rows{Offsets: []uint32{0, 0}, Dense: dense, Labels: []float32{model(dense)}}, 0)
	}
	var scored atomic.Int64
	shuffles := testkit.Must(p.Shuffle(t.Context(), "rmse", func(batch *feature.Rows) (scores []float32, _ error) {
		scored.Add(int64(batch.Len()))
		for i := range batch.Len() {
			scores = append(scores, model(batch.Dense[i*columns:][:columns]))
		}
		return scores, nil
	}))
	if scored.Load() > columns*rows/2 {
		t.Errorf("%d rows were scored", scored.Load())
	}
	for c, got := range shuffles.Columns {
		want, matters := math.Sqrt2/100, c%every == every-1
		if matters {
			want = math.Sqrt2
		}
		if math.Abs(got.Changes["rmse"]/want-1) > 0.25 || matters && got.Rows != rows {
			t.Errorf("column %d has %+v, want %g", c, got, want)
		}
	}
}
