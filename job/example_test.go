package job_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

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
		job.Report(ctx, func(s *job.Status) { s.Metrics = map[string]float64{"recall": 0.75} })
		return nil
	})
	status, err := job.ReadStatus(dir)
	fmt.Println(status.State, status.Metrics, errors.Join(failed, err))
	// Output: succeeded map[recall:0.75] <nil>
}
