package bench

import (
	"context"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
)

// clientsPerCore is enough to keep every server busy.
const clientsPerCore = 4

// endpoint is one server's process.
type endpoint struct {
	rest, grpc string
	pid        int
}

// target is the servers that share a load evenly.
type target struct {
	endpoints []endpoint
}

// processorSeconds needs Linux, and is NaN elsewhere.
func (t *target) processorSeconds() (seconds float64) {
	for _, e := range t.endpoints {
		process, err := procfs.NewProc(e.pid)
		if err != nil {
			return math.NaN()
		}
		stat, err := process.Stat()
		if err != nil {
			return math.NaN()
		}
		seconds += stat.CPUTime()
	}
	return seconds
}

// load is some clients, each of which has a connection and one request in flight.
type load struct {
	protocol protocol
	target   *target
	requests [][]byte
	// rate is the requests a second of all the clients. If it is 0, each asks again as soon as it has its reply.
	rate float64
}

// probabilities returns the replies to all the requests, joined.
func (l load) probabilities(ctx context.Context) (all []float64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, err := l.protocol.dial(ctx, l.target.endpoints[0])
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for _, request := range l.requests {
		reply, err := c.call(ctx, request)
		if err != nil {
			return nil, err
		}
		some, err := l.protocol.decode(reply)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// measure warms up, and adds the figures of a timed load under a name.
func (l load) measure(ctx context.Context, length time.Duration, result figures, name string) error {
	if _, err := l.run(ctx, length/6); err != nil {
		return err
	}
	began, used := time.Now(), l.target.processorSeconds()
	latencies, err := l.run(ctx, length)
	if err != nil {
		return err
	}
	count := float64(len(latencies))
	result[name+"_per_s"] = count / time.Since(began).Seconds()
	result[name+"_cpu_us"] = 1e6 * (l.target.processorSeconds() - used) / count
	result[name+"_p50_ms"], result[name+"_p99_ms"] = percentile(latencies, 50), percentile(latencies, 99)
	return nil
}

// run returns the milliseconds that each request took. Any failure ends it.
func (l load) run(ctx context.Context, length time.Duration) ([]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, length+patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	latencies := make([][]float64, clientsPerCore*runtime.GOMAXPROCS(0))
	began := time.Now()
	for i := range latencies {
		group.Go(func() (err error) {
			latencies[i], err = l.ask(ctx, i, len(latencies), began, length)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(latencies...), err
}

// ask is one of some clients. At a steady rate, a request that an earlier one has held up counts from when it was due.
// A stall then shows in every request that it delays, and not only in the few that were in flight.
func (l load) ask(ctx context.Context, own, clients int, began time.Time, length time.Duration) (latencies []float64, _ error) {
	c, err := l.protocol.dial(ctx, l.target.endpoints[own%len(l.target.endpoints)])
	if err != nil {
		return nil, err
	}
	defer c.Close()
	// overslept is how far behind the client is by its own timer's fault, which does not count.
	var overslept time.Duration
	for turn := own; len(latencies) == 0 || time.Since(began) < length; turn += clients {
		start := time.Now()
		if l.rate > 0 {
			due := began.Add(time.Duration(float64(turn) / l.rate * float64(time.Second)))
			if start.Before(due) {
				time.Sleep(due.Sub(start))
				overslept = time.Since(due)
			}
			start = due.Add(min(overslept, time.Since(due)))
		}
		if _, err := c.call(ctx, l.requests[turn%len(l.requests)]); err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		latencies = append(latencies, time.Since(start).Seconds()*1000)
	}
	return latencies, nil
}
