package train

import (
	"testing"

	"github.com/muster/muster/train/internal/model"
)

func TestALevelLossCostsNoPatienceAndNoRateWhileThePairsMayTakeOff(t *testing.T) {
	for name, c := range map[string]struct {
		losses                 []float64
		patience               int
		epochs, best, setbacks int
	}{
		"a plateau":         {[]float64{.6, .601, .601, .602, .601, .59, .5, .6, .6, .6, .4}, 0, 10, 7, 4},
		"level for good":    {[]float64{.6, .601, .601, .601, .601, .601, .601, .4}, 0, 7, 1, 3},
		"overfitting":       {[]float64{.6, .61, .62, .63, .4}, 0, 4, 1, 3},
		"a stated patience": {[]float64{.6, .601, .601, .601, .4}, 3, 4, 1, 3},
	} {
		f := &fitting{data: &prepared{}, spec: model.Spec{PairFields: []int{0, 1}}, stopsEarly: true, limit: 50, patience: 3}
		f.Config.Train.Patience = c.patience
		for !f.over() {
			f.state.Epochs++
			f.state.Begun++
			f.weigh(f.state.Epochs, c.losses[f.state.Epochs-1], Metrics{})
		}
		if s := f.state; s.Epochs != c.epochs || s.Best != c.best || s.Setbacks != c.setbacks {
			t.Errorf("%s: %d epochs, the best is %d, %d setbacks", name, s.Epochs, s.Best, s.Setbacks)
		}
	}
}
