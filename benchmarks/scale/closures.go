package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

const memorySamples = 10

type closuresRun struct {
	Closures int    `json:"closures"`
	Counted  int64  `json:"counted"`
	Wall     figure `json:"wall_s"`
	// Resident has, by role, the first such node's MiB after each tenth of the closures.
	Resident map[string][]figure `json:"resident_mib"`
	Peak     map[string]figure   `json:"peak_mib"`
}

func measureClosures(flags *flag.FlagSet, args []string) error {
	m := closuresRun{Resident: map[string][]figure{}, Peak: map[string]figure{}}
	flags.IntVar(&m.Closures, "closures", 10_000_000, "how many are scheduled, each adding 1 to a counter")
	if err := parse(flags, args); err != nil {
		return err
	}
	if m.Closures < memorySamples {
		return fmt.Errorf("-closures must be at least %d", memorySamples)
	}
	add := closure.Register("scale.add", func(ctx context.Context, total ps.Counter) (struct{}, error) {
		return struct{}{}, total.Add(ctx, 1)
	})
	config, inherited := job.Inherited()
	if !inherited {
		config = job.Defaults()
	}
	os.Exit(job.Run(config, func(ctx context.Context, c *coordinator.Coordinator) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if c.Resumed() != "" {
			return errors.New("the job was restarted, which spoils the measurement")
		}
		if err := m.run(ctx, c, add, config.Out); err != nil {
			return err
		}
		return printLine(m)
	}))
	return nil
}

// run joins only at the end, so the queue is full whenever memory is read.
func (m *closuresRun) run(ctx context.Context, c *coordinator.Coordinator, add *closure.Func[ps.Counter, struct{}], folder string) error {
	total, err := c.Counter(ctx, "total")
	if err != nil {
		return err
	}
	started := time.Now()
	for sample := range memorySamples {
		for range (sample+1)*m.Closures/memorySamples - sample*m.Closures/memorySamples {
			if _, err := coordinator.Schedule(ctx, c, add, total); err != nil {
				return err
			}
		}
		status, err := job.ReadStatus(folder)
		if err != nil {
			return err
		}
		m.sample(status.Nodes)
	}
	if err := c.Join(ctx); err != nil {
		return err
	}
	m.Wall = seconds(time.Since(started))
	if m.Counted, err = total.Value(ctx); err == nil && m.Counted != int64(m.Closures) {
		return fmt.Errorf("%d closures counted to %d", m.Closures, m.Counted)
	}
	return err
}

func (m *closuresRun) sample(nodes []job.Node) {
	seen := map[string]bool{}
	for _, node := range nodes {
		if !seen[node.Role] {
			seen[node.Role] = true
			m.Resident[node.Role] = append(m.Resident[node.Role], figure(meter.MemoryOf(node.PID).Resident))
			m.Peak[node.Role] = figure(meter.MemoryOf(node.PID).Peak)
		}
	}
}
