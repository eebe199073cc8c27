package train

import "github.com/muster/muster/train/internal/feature"

// Task is what a model predicts: "binary", "multiclass" or "regression". In [DataOptions], "" lets the labels decide.
type Task = feature.Task
