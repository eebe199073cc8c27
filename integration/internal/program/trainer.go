package main

import (
	"context"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/train"
)

// trainer is the built-in trainer as a program of the user's, on the folder "data".
func trainer(ctx context.Context, c *coordinator.Coordinator) error {
	config := train.Defaults()
	config.Data.Train, config.Data.Label = []string{"data"}, "clicked"
	config.Train.Epochs = *epochs
	return train.Job{Config: config}.Run(ctx, c)
}
