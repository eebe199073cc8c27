package coord

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/publish"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/internal/transport/rpc"
	"github.com/muster/muster/internal/wait"
)

const (
	// A changed interval is noticed this soon, and so is a first version that has become possible.
	publishPoll = 500 * time.Millisecond
	// After a change of the map the next attempt comes this soon. It is no failure unless so many attempts in a row meet one.
	passingRetry, passingAttempts = 100 * time.Millisecond, 50
	// tendEvery is how often old versions are pruned, and the files of the latest are checked. At a quick pace that is
	// done after so many versions, so that the folder's size does not swing by more.
	tendEvery, versionsPerTend = 5 * time.Second, 10
	// A full copy that has failed waits this long, so that it does not keep filling a disk on which the changes would still fit.
	copyRetry = 10 * time.Second
	// lastVersionWait bounds what the last version adds to a stop.
	lastVersionWait = 5 * time.Second
	deletesAtOnce   = 8

	// reservedValue names the kept value that no version's number has passed, in case the versions are deleted.
	reservedValue, reservedNumbers = "muster/versions", 10_000
)

// Publication says what [Group.Publish] publishes, and how.
type Publication struct {
	Variables, Constant []uint64
	Attached            []publish.Attachment
	// Examples counts those that have been applied, and reports false while there is nothing to publish.
	Examples func(context.Context) (count int64, ready bool, err error)
	// Pace returns the time between versions, and how long one stays once it is superseded.
	Pace   func() (every, keep time.Duration)
	Report func(latest *versions.Manifest, failure error)
}

// publishing runs a publisher's three kinds of work side by side.
type publishing struct {
	Publication
	group     *Group
	publisher *publish.Publisher
	// committed wakes keepCopying, and damaged wakes keepCutting.
	committed, damaged rpc.Bell
	reserved           int64
	// whole is the latest count of examples that was read with no push under way. It belongs to cut.
	whole int64

	mu     sync.Mutex
	latest *versions.Manifest
	// These are the failures that have not been got over yet.
	cutErr, copyErr, tendErr error
}

// Publish publishes versions until ctx ends, and then a last one. It returns sooner only if the job cannot go on.
func (g *Group) Publish(ctx context.Context, publication Publication) error {
	c := g.coord
	if c.published.Swap(true) {
		return fault.New(codes.FailedPrecondition, "a job's folder has one series of versions, so its program can call Publish only once")
	}
	p := &publishing{Publication: publication, group: g, committed: rpc.NewBell(), damaged: rpc.NewBell()}
	if stored, found := g.Load(reservedValue, true); found {
		p.reserved, _ = binary.Varint(stored)
	}
	p.publisher = publish.New(publish.Config{
		Folder: c.config.Folder, Store: records.Own(c.config.Location, c.config.Folder.Proof()),
		Stat: func(ctx context.Context, name string) (storage.Info, error) {
			return storage.Stat(ctx, storage.Join(c.config.Location, name))
		},
		Servers: c.manager.Servers, Map: c.manager.Map, Variables: p.Variables, Constant: p.Constant, Attached: p.Attached,
		After: p.reserved, DeletesAtOnce: deletesAtOnce,
	})
	running, working := errgroup.WithContext(ctx)
	for _, work := range []func(context.Context) error{p.keepCutting, p.keepCopying, p.keepTending} {
		running.Go(func() error { return work(working) })
	}
	if err := running.Wait(); err != nil {
		return err
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastVersionWait)
	defer cancel()
	if p.fatal(nil) == nil {
		p.awaitFeeds(last)
		if _, err := p.cut(last); err != nil {
			c.log.Warn("no last version was published", zap.Error(err))
		}
	}
	return ctx.Err()
}

// awaitFeeds lets the feeds that are stopped with the publication end, so that the last version follows their last push.
func (p *publishing) awaitFeeds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastVersionWait/2)
	defer cancel()
	poll := backoff.NewConstantBackOff(10 * time.Millisecond)
	for waiting := true; waiting && p.group.coord.feedsBusy(); {
		waiting = rpc.Pause(ctx, poll)
	}
}

// fatal returns why the job cannot go on, given the outcome of some work, or nil if it can.
func (p *publishing) fatal(err error) error {
	if fault.HasReason(err, fault.Fenced) || fault.HasReason(err, fault.FolderLost) {
		return err
	}
	c := p.group.coord
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost != nil {
		return c.lost
	}
	return nil
}

// settle records the outcome of one kind of work. It returns an error only if the job cannot go on.
func (p *publishing) settle(ctx context.Context, failure *error, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	if fatal := p.fatal(err); fatal != nil {
		return fatal
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && *failure == nil {
		return nil
	}
	log := p.group.coord.log
	if err == nil {
		log.Info("publishing has recovered", zap.NamedError("from", *failure))
	} else if *failure == nil {
		log.Warn("publishing has failed, and will be tried again", zap.Error(err))
	}
	*failure = err
	p.report()
	return nil
}

// report is called with mu held, so that reports come one at a time and in order.
func (p *publishing) report() { p.Report(p.latest, cmp.Or(p.cutErr, p.copyErr, p.tendErr)) }

// cut publishes a version if there is a change. It reports false if there is nothing to publish yet.
func (p *publishing) cut(ctx context.Context) (ready bool, _ error) {
	examples, ready, err := p.Examples(ctx)
	if err != nil || !ready {
		return false, err
	}
	// A push reaches the counter's partition and the others at different moments. So while one may be under way the version claims
	// one example less, and whoever waits for a version with the whole count gets one that has all of the last batch.
	if !p.group.coord.feedsBusy() {
		p.whole = examples
	} else if examples > p.whole {
		examples--
	}
	m, err := p.publisher.Publish(ctx, time.Now(), examples)
	if err != nil || m == nil {
		return true, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = m
	p.committed.Ring()
	p.report()
	return true, nil
}

func (p *publishing) keepCutting(ctx context.Context) error {
	for passing := 0; ctx.Err() == nil; {
		began := time.Now()
		ready, err := p.cut(ctx)
		longest := time.Duration(math.MaxInt64)
		if !ready {
			longest = publishPoll
		}
		passing++
		if !publish.Passing(err) {
			passing = 0
		}
		if passing > 0 && passing < passingAttempts && p.fatal(err) == nil {
			longest = time.Since(began) + passingRetry
		} else if err := p.settle(ctx, &p.cutErr, err); err != nil {
			return err
		}
		p.rest(ctx, began, longest)
	}
	return nil
}

// rest returns when the next version is due, given when the last attempt began.
func (p *publishing) rest(ctx context.Context, began time.Time, longest time.Duration) {
	for {
		every, _ := p.Pace()
		left := min(every, longest) - time.Since(began)
		if left <= 0 {
			return
		}
		select {
		case <-time.After(min(left, publishPoll)):
		case <-p.damaged:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (p *publishing) keepCopying(ctx context.Context) error {
	for {
		select {
		case <-p.committed:
		case <-ctx.Done():
			return nil
		}
		err := p.publisher.Copy(ctx)
		if publish.Passing(err) {
			continue
		} else if err != nil {
			err = fmt.Errorf("a full copy of the weights: %w", err)
		}
		err = errors.Join(err, p.reserve(ctx))
		if err := p.settle(ctx, &p.copyErr, err); err != nil {
			return err
		}
		if err != nil {
			_ = wait.For(ctx, copyRetry)
			p.committed.Ring()
		}
	}
}

// reserve keeps the stored number well ahead of the latest version's. Storing waits for a checkpoint, so no cut waits for this.
func (p *publishing) reserve(ctx context.Context) error {
	p.mu.Lock()
	latest := p.latest
	p.mu.Unlock()
	if latest == nil || latest.Number+reservedNumbers/2 < p.reserved {
		return nil
	}
	next := (latest.Number/reservedNumbers + 2) * reservedNumbers
	if err := p.group.Store(ctx, reservedValue, true, binary.AppendVarint(nil, next)); err != nil {
		return err
	}
	p.reserved = next
	return nil
}

func (p *publishing) keepTending(ctx context.Context) error {
	for {
		every, keep := p.Pace()
		select {
		case <-time.After(min(tendEvery, versionsPerTend*every)):
		case <-ctx.Done():
			return nil
		}
		damage, err := p.publisher.Tend(ctx, time.Now().Add(-keep))
		if damage != nil {
			p.group.coord.log.Warn("the latest version cannot be opened, so the next will have all the weights", zap.Error(damage))
			p.damaged.Ring()
		}
		if err != nil {
			err = fmt.Errorf("the versions cannot be checked or pruned: %w", err)
		}
		if err := p.settle(ctx, &p.tendErr, err); err != nil {
			return err
		}
	}
}
