package job_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
)

var greet = closure.Register("greet", func(_ context.Context, name string) (string, error) { return "hello, " + name, nil })

func greetTheWorld(ctx context.Context, c *coordinator.Coordinator) error {
	remote, err := coordinator.Schedule(ctx, c, greet, "world")
	if err != nil {
		return err
	}
	greeting, err := remote.Fetch(ctx)
	fmt.Println(greeting)
	return err
}

// This is all of func main. With no flags the binary starts a local cluster of itself, and with --role it is one node.
func ExampleMain() {
	job.Main(greetTheWorld)
}

// The program's own defaults, which its flags overrule.
func ExampleConfig_Main() {
	config := job.Defaults()
	config.Out, config.Cluster.Workers = "greetings", 4
	config.Main(greetTheWorld)
}

func ExampleFolder() {
	err := job.InProcess(context.Background(), job.Defaults(), func(ctx context.Context, _ *coordinator.Coordinator) error {
		// With no Out, it is a temporary folder.
		dir := job.Folder(ctx)
		fmt.Println(filepath.IsAbs(dir))
		return os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("first try\n"), 0o666)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: true
}

func ExampleInProcess() {
	config := job.Defaults()
	config.Cluster.Workers, config.Cluster.Servers = 3, 2
	if err := job.InProcess(context.Background(), config, greetTheWorld); err != nil {
		log.Fatal(err)
	}
	// Output: hello, world
}

func ExampleReport() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	config := job.Defaults()
	config.Out = dir
	failed := job.InProcess(context.Background(), config, func(ctx context.Context, _ *coordinator.Coordinator) error {
		job.Report(ctx, func(s *job.Status) { s.Metrics["recall"] = 0.75 })
		return nil
	})
	status, err := job.ReadStatus(dir)
	fmt.Println(status.State, status.Metrics, errors.Join(failed, err))
	// Output: succeeded map[recall:0.75] <nil>
}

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

// Another process can grow a local cluster, and later stop it. The job's own command then resumes it.
func ExampleStop() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	if err := errors.Join(job.Scale(ctx, "greetings", 8, 0), job.Stop(ctx, "greetings")); err != nil {
		log.Print(err)
	}
}
