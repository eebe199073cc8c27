// Package train is the built-in trainer: it takes files to a model on a
// cluster, and a saved model to predictions without one.
//
// A [Job] is a program for package job:
//
//	config := train.Defaults()
//	config.Data.Train, config.Data.Label = []string{"clicks.csv"}, "clicked"
//	job.Main(train.Job{Config: config}.Run)
//
// The model is written to the folder that --out names. Without one the job takes a new
// temporary folder, keeps it, and prints its path.
//
// [Load] opens the model that it wrote, and [RegisterModel] adds a program's
// own network to the built-in ones. The package prints nothing.
// docs/training.md is the manual.
package train
