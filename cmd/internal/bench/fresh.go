package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/internal/demo"
	"github.com/muster/muster/cmd/internal/pipeline"
	"github.com/muster/muster/job"
)

const (
	// The stream's other events come in a file of trafficRows at each tick, which makes 10,000 a second.
	trafficEvery = 100 * time.Millisecond
	trafficRows  = 1000
	// freshSeconds is the default of --seconds.
	freshSeconds = 30
)

// fresh measures the time from an event's arrival in a folder to the first served score that shows it.
func fresh(o options, _ job.Config) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if err := o.measureFreshness(ctx); err != nil {
		return complain(err, exitFailed)
	}
	return 0
}

// probe sends events about users of its own into a stream that also has other traffic.
type probe struct {
	*pipeline.Pipeline
	random  *rand.Rand
	traffic *time.Ticker
	// users counts the probe's, files the traffic's, and written the events of both.
	users, files, written int64
}

func (o options) measureFreshness(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "muster-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	running, err := pipeline.Start(ctx, dir, "--label=clicked", "--model=deepfm", "--dashboard=off", fmt.Sprint("--workers=", o.Workers),
		fmt.Sprint("--ps=", o.Servers), fmt.Sprint("--replicas=", o.Replicas), fmt.Sprint("--seed=", o.Seed))
	if err != nil {
		return err
	}
	defer running.Stop()
	p := &probe{Pipeline: running, random: rand.New(rand.NewPCG(o.Seed, 3)), traffic: time.NewTicker(trafficEvery)}
	defer p.traffic.Stop()
	if err := p.amidTraffic(ctx, "the first version", func() (bool, error) { return p.Served(ctx) > 0, nil }); err != nil {
		return err
	}
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	line, err := o.repeat(func() (figures, error) { return p.run(ctx, time.Duration(o.Seconds*float64(time.Second))) })
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(line)
}

// run times one event after another, and at least one.
func (p *probe) run(ctx context.Context, length time.Duration) (figures, error) {
	var seconds []float64
	for start := time.Now(); len(seconds) == 0 || time.Since(start) < length; {
		// Without this pause each event would arrive just after a version, and so at the same point of the cycle.
		due := time.Now().Add(time.Duration(p.random.Int64N(int64(time.Second))))
		if err := p.amidTraffic(ctx, "the next event's time", func() (bool, error) { return time.Now().After(due), nil }); err != nil {
			return nil, err
		}
		took, err := p.timeEvent(ctx)
		if err != nil {
			return nil, err
		}
		seconds = append(seconds, took.Seconds())
	}
	if err := p.catchUp(ctx); err != nil {
		return nil, err
	}
	if served := p.Served(ctx); served != p.written {
		return nil, fmt.Errorf("%d events were written, and the served version has %d", p.written, served)
	}
	return figures{
		"events": float64(len(seconds)), "p50_s": percentile(seconds, 50), "p90_s": percentile(seconds, 90), "max_s": slices.Max(seconds),
	}, nil
}

// timeEvent writes one click of a new user. Every version changes every score, through the weights that all rows share.
// So the sign of this event is that its user no longer scores as one who has never been seen.
func (p *probe) timeEvent(ctx context.Context) (time.Duration, error) {
	p.users++
	click, row := demo.Click(fmt.Sprint("probe", p.users))
	_, stranger := demo.Click("stranger")
	shows := func() (bool, error) {
		scores, _, err := p.Score(ctx, []pipeline.Row{row, stranger})
		return err == nil && scores[0] != scores[1], err
	}
	early, err := shows()
	if err != nil {
		return 0, err
	}
	if early {
		return 0, errors.New("two unknown users have different scores, so a difference would not show an event")
	}
	start := time.Now()
	if err := p.Add(click); err != nil {
		return 0, err
	}
	p.written++
	err = p.amidTraffic(ctx, "a score that shows the event", shows)
	return time.Since(start), err
}

// amidTraffic waits for a condition, and meanwhile keeps the other events coming.
func (p *probe) amidTraffic(ctx context.Context, what string, done func() (bool, error)) error {
	var failure error
	err := p.Await(ctx, what, func() (over bool) {
		select {
		case <-p.traffic.C:
			p.files++
			p.written += trafficRows
			failure = p.Add(demo.Log(uint64(p.files), trafficRows))
		default:
		}
		if failure == nil {
			over, failure = done()
		}
		return over || failure != nil
	})
	return cmp.Or(err, failure)
}

func (p *probe) catchUp(ctx context.Context) error {
	return p.Await(ctx, "a version with every event", func() bool { return p.Served(ctx) >= p.written })
}
