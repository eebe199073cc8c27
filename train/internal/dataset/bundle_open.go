package dataset

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"

	"github.com/muster/muster/internal/compute/memory"
)

// spareBundles allows for bundles whose end a worker is not told of, as when another worker took their last piece, and for
// the one that a [Packed] piece holds open.
const spareBundles = 1

// memoryBytes returns how much of its open bundles a reader holds in memory. Several workers may share a limit, and each has its cache and
// its garbage too, so that is a small share of it.
var memoryBytes = sync.OnceValue(func() int {
	const most, shares = 128 << 20, 64
	return int(min(cmp.Or(memory.Allowed()/shares, most), most))
})

// openBundles holds the bundles that a reader has decoded, or is decoding.
type openBundles struct {
	mu sync.Mutex
	// entries are ordered from the least recently used.
	entries []*openBundle
	// A finished bundle stays open while there are at most usual bundles, and an unfinished one while there are at most most.
	usual, most int
	closed      bool
}

type openBundle struct {
	number int
	// ready closes once decoded is set. That stays nil if the decoding failed.
	ready chan struct{}
	*decoded
	// users and finished are guarded by the lock of openBundles.
	users    int
	finished bool
}

func (o *openBundles) expect(interleave, passes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.usual, o.most = interleave, (interleave+spareBundles)*passes
}

// acquire returns a bundle, which stays open until it is released. The first caller decodes it while the others wait.
func (o *openBundles) acquire(ctx context.Context, number int, decode func(room int) (*decoded, error)) (*openBundle, error) {
	for ctx.Err() == nil {
		b, room, err := o.use(number)
		if err != nil {
			return nil, err
		}
		if room > 0 {
			return b, o.fill(b, func() (*decoded, error) { return decode(room) })
		}
		select {
		case <-b.ready:
			if b.decoded != nil {
				return b, nil
			}
			// The other caller may only have been cancelled, so this one tries again.
		case <-ctx.Done():
		}
		o.release(b)
	}
	return nil, ctx.Err()
}

// use counts a user of a bundle. If the bundle is new, it also returns the memory in which the caller must decode it.
func (o *openBundles) use(number int) (b *openBundle, room int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, 0, os.ErrClosed
	}
	if at := o.find(number); at >= 0 {
		b = o.entries[at]
		o.entries = slices.Delete(o.entries, at, at+1)
	} else {
		o.evict(o.usual-1, func(b *openBundle) bool { return b.finished })
		o.evict(o.most-1, func(*openBundle) bool { return true })
		b, room = &openBundle{number: number, ready: make(chan struct{})}, max(memoryBytes()/o.usual, 1)
	}
	b.users++
	b.finished = false
	o.entries = append(o.entries, b)
	return b, room, nil
}

// fill decodes a new bundle. If that fails or panics, the bundle is forgotten and released.
func (o *openBundles) fill(b *openBundle, decode func() (*decoded, error)) (err error) {
	defer close(b.ready)
	defer func() {
		if b.decoded == nil {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.entries = slices.DeleteFunc(o.entries, func(other *openBundle) bool { return other == b })
		}
	}()
	b.decoded, err = decode()
	return err
}

func (o *openBundles) find(number int) int {
	return slices.IndexFunc(o.entries, func(b *openBundle) bool { return b.number == number })
}

// evict closes unused bundles that match, from the least recently used, until at most keep are open.
func (o *openBundles) evict(keep int, matches func(*openBundle) bool) {
	excess := len(o.entries) - keep
	o.entries = slices.DeleteFunc(o.entries, func(b *openBundle) bool {
		if excess <= 0 || b.users > 0 || !matches(b) {
			return false
		}
		excess--
		b.spool.close()
		return true
	})
}

func (o *openBundles) release(b *openBundle) {
	o.mu.Lock()
	defer o.mu.Unlock()
	b.users--
	if o.closed {
		o.evict(0, func(*openBundle) bool { return true })
	}
}

func (o *openBundles) finish(number int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if at := o.find(number); at >= 0 {
		o.entries[at].finished = true
	}
}

// closeAll closes every bundle, or leaves that to its last user.
func (o *openBundles) closeAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.evict(0, func(*openBundle) bool { return true })
}
