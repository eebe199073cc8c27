package job_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
)

func ExampleRecord() {
	dir, err := os.MkdirTemp("", "curves-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	config := job.Defaults()
	config.Out = dir
	err = job.InProcess(context.Background(), config, func(ctx context.Context, _ *coordinator.Coordinator) error {
		for step := int64(1); step <= 100; step++ {
			job.Record(ctx, "train/loss", step, 1/float64(step))
		}
		job.Record(ctx, "validation/loss", 100, 0.02)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Now try muster dashboard DIR, or tensorboard --logdir DIR/tensorboard.
	runs, err := os.ReadDir(filepath.Join(dir, "tensorboard"))
	if err != nil {
		log.Fatal(err)
	}
	for _, run := range runs {
		fmt.Println(run.Name())
	}
	// Output:
	// train
	// validation
}
