package train_test

import "testing"

func TestAWarmStartLosesNoneOfItsDaysRows(t *testing.T) {
	t.Parallel()
	const rows, held = 1000, 200
	monday := newTrial(t, table(t, "binary", 100, 1))
	monday.Config.Train.Epochs = 1
	monday.run(t)
	tuesday := newTrial(t, table(t, "binary", rows, 2))
	tuesday.Config.Train.InitFrom = monday.Out
	for _, start := range []string{"the first run", "a second run"} {
		result := tuesday.run(t)
		if want := int64(result.Epochs*(rows-held) + held); result.BestEpoch == 0 || result.Examples != want {
			t.Errorf("%s applied %d examples, want %d; the best epoch is %d", start, result.Examples, want, result.BestEpoch)
		}
	}
}
