package train

import (
	"github.com/muster/muster/train/internal/dataset"
)

// settledOptions returns a resume's options with the first start's in place of those that only say what the stored model does anyway.
// A warm start takes these from its model, so it may also leave out one that its first start stated.
func (s dataState) settledOptions(now DataOptions) DataOptions {
	for _, copyKey := range []func(to, from *DataOptions){
		func(to, from *DataOptions) { to.Label = from.Label },
		func(to, from *DataOptions) { to.Labels = from.Labels },
		func(to, from *DataOptions) { to.Task = from.Task },
		func(to, from *DataOptions) { to.Positive = from.Positive },
		func(to, from *DataOptions) { to.Weight = from.Weight },
		func(to, from *DataOptions) { to.User = from.User },
		func(to, from *DataOptions) { to.Item = from.Item },
		func(to, from *DataOptions) { to.Shares = from.Shares },
		func(to, from *DataOptions) { to.Categorical = from.Categorical },
		func(to, from *DataOptions) { to.Numeric = from.Numeric },
		func(to, from *DataOptions) { to.Lists = from.Lists },
		func(to, from *DataOptions) { to.Buckets = from.Buckets },
	} {
		var alone DataOptions
		copyKey(&alone, &now)
		stated := changedOptions(DataOptions{}, alone) != ""
		// A new model in which any label but the positive one is negative differs from one that refuses a third.
		if s.Origin == nil && (!stated || alone.Positive != "" && !s.Encoding.Rest) {
			continue
		}
		if checkTarget("the model", s.Encoding, alone) == nil && dataset.Options(alone).AgreeWith(s.Encoding) == nil {
			copyKey(&now, &s.Options)
		}
	}
	return now
}
