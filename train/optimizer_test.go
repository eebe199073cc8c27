package train_test

import (
	"math"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

func (r *trial) checkpoint(t *testing.T) *ps.Checkpoint {
	return must(ps.OpenCheckpoint(t.Context(), r.Out, must(ps.NewestCheckpoint(t.Context(), r.Out))(t)))(t)
}

// embeddingSums returns Adagrad's sums for each row of the embeddings.
func (r *trial) embeddingSums(t *testing.T) map[uint64][]float32 {
	from, sums := r.checkpoint(t), map[uint64][]float32{}
	for partition := range from.Partitions() {
		testkit.NoError(t, from.ScanTable(t.Context(), "embedding", partition, func(rows ps.Records) error {
			width := len(rows.Slots[0]) / len(rows.IDs)
			for i, id := range rows.IDs {
				sums[id] = rows.Slots[0][i*width:][:width]
			}
			return nil
		}))
	}
	return sums
}

func TestAJobKeepsTheAdagradThatItBeganWith(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", steadyRows, 1)
	for stated, want := range map[string]string{"": "rowwise_adagrad", "adagrad": "adagrad"} {
		r := fullSteps(t, data, stated, 1)
		r.run(t)
		r.Config.Train.Optimizer, r.Config.Train.Epochs = "", 2
		r.run(t)
		_, embeddings := r.checkpoint(t).Describe("embedding")
		_, linear := r.checkpoint(t).Describe("linear")
		if embeddings != want || linear != "adagrad" {
			t.Errorf("begun with %q, the embeddings have %s and the linear weights %s", stated, embeddings, linear)
		}
		r.Config.Train.Optimizer = map[string]string{"": "adagrad", "adagrad": "rowwise_adagrad"}[stated]
		wantFailure(t, r.try(t.Context()), fault.Incompatible, "train.optimizer was "+want)
	}
}

func TestAWarmStartConvertsAdagradsSums(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", steadyRows, 1)
	// The later jobs train on other keys, so the earlier rows keep the sums that they were given.
	others := write(t, "others.csv", "shop,item,price,y\ns8,i80,1,true\ns9,i90,-1,false\n")
	chain := []*trial{fullSteps(t, data, "adagrad", 3), fullSteps(t, others, "rowwise_adagrad", 1), fullSteps(t, others, "adagrad", 1)}
	chain[0].run(t)
	for i, r := range chain[1:] {
		r.Config.Train.InitFrom, r.Config.Data.Check = chain[i].Out, new(false)
		r.run(t)
		r.wantNote(t, carried)
	}
	rowwise, repeated, uneven := chain[1].embeddingSums(t), chain[2].embeddingSums(t), 0
	for key, sums := range chain[0].embeddingSums(t) {
		var mean float64
		for _, sum := range sums {
			mean += float64(sum) / float64(len(sums))
		}
		got, last := rowwise[key], repeated[key]
		if len(got) != 1 || len(last) != len(sums) {
			t.Fatalf("a row has the sums %v, and then %v", got, last)
		}
		if math.Abs(float64(got[0])/mean-1) < 1e-6 && last[0] == got[0] && last[len(last)-1] == got[0] && sums[0] != got[0] {
			uneven++
		}
	}
	// The four shops and the twelve items occur only in the first job.
	if uneven < 16 {
		t.Errorf("only %d rows went from their own sums to the mean of those", uneven)
	}
}
