package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// patience bounds a whole measurement.
const patience = 30 * time.Minute

func main() {
	if encoded := os.Getenv(crowdVariable); encoded != "" {
		os.Exit(runCoordinator(encoded))
	}
	commands := map[string]func(flags *flag.FlagSet, args []string) error{
		"crowd": crowd, "closures": measureClosures, "file": file, "follow": measureFollow,
	}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: scale crowd|closures|file|follow [flags]")
		os.Exit(2)
	}
	if err := commands[os.Args[1]](flag.NewFlagSet(os.Args[1], flag.ExitOnError), os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func parse(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		return err
	}
	return fmt.Errorf("%s takes only flags, not %q", flags.Name(), flags.Arg(0))
}

// bounded returns a context that ends with a signal, or after patience.
func bounded() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, patience)
	return ctx, func() {
		cancel()
		stop()
	}
}

func printLine[T any](figures T) error { return json.NewEncoder(os.Stdout).Encode(figures) }

// figure is printed with four digits.
type figure float64

func (f figure) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(f - f)) {
		return []byte("null"), nil
	}
	if math.Abs(float64(f)) >= 1000 {
		return fmt.Appendf(nil, "%.0f", f), nil
	}
	return fmt.Appendf(nil, "%.4g", f), nil
}

func seconds(d time.Duration) figure { return figure(d.Seconds()) }
