package worker_test

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"strings"

	"go.uber.org/zap"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/worker"
)

var patterns = worker.NewResource(func(_ context.Context, pattern string) (*regexp.Regexp, error) {
	fmt.Println("compiling", pattern)
	return regexp.Compile(pattern)
})

var findNumber = closure.Register("findNumber", func(ctx context.Context, text string) (string, error) {
	number, err := patterns.Get(ctx, `\d+`)
	if err != nil {
		return "", err
	}
	return number.FindString(text), nil
})

func ExampleNewResource() {
	printEach(findNumber, "room 101", "route 66")
	// Output:
	// compiling \d+
	// 101
	// 66
}

type tokens []string

func (t tokens) Bytes() int { return 16 * len(t) }

var countTokens = closure.Register("countTokens", func(ctx context.Context, text string) (int, error) {
	parsed, err := worker.Cached(ctx, "tokens of "+text, func() (tokens, error) {
		fmt.Println("parsing", text)
		return strings.Fields(text), nil
	})
	return len(parsed), err
})

func ExampleCached() {
	printEach(countTokens, "to be or not", "to be or not")
	// Output:
	// parsing to be or not
	// 4
	// 4
}

var shout = closure.Register("shout", func(ctx context.Context, text string) (string, error) {
	worker.Logger(ctx).Debug("shouting", zap.String("text", text))
	return strings.ToUpper(text), nil
})

// The line goes to the worker's log, if cluster.log_level is debug.
func ExampleLogger() {
	printEach(shout, "hello")
	// Output: HELLO
}

// printEach calls f on each text in turn, on a cluster with one worker.
func printEach[R any](f *closure.Func[string, R], texts ...string) {
	config := job.Defaults()
	config.Cluster.Workers = 1
	err := job.InProcess(context.Background(), config, func(ctx context.Context, c *coordinator.Coordinator) error {
		for _, text := range texts {
			remote, err := coordinator.Schedule(ctx, c, f, text)
			if err != nil {
				return err
			}
			result, err := remote.Fetch(ctx)
			if err != nil {
				return err
			}
			fmt.Println(result)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
