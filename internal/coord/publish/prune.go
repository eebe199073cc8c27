package publish

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/internal/storage/versions"
)

// tending is what Tend remembers.
type tending struct {
	// manifests are those of the last listing that could be read.
	manifests map[int64]*versions.Manifest
	audit     audit
}

// Tend checks the latest version's files, and removes the versions that were superseded before a time, and what failed attempts left.
// It returns the damage that it has found, if any, after which the next version begins a chain.
func (p *Publisher) Tend(ctx context.Context, before time.Time) (damage, err error) {
	// This comes before the listing. A file in that is then either of a manifest in it, or of a cut that was open or is newer.
	p.mu.Lock()
	chain, open, serial := p.chain, maps.Clone(p.open), p.serial
	p.mu.Unlock()
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	names, err := jobdir.List(brief, p.Store, versions.Folder)
	if err != nil {
		return nil, err
	}
	// After this check the listing has nothing of a successor's.
	if err := p.checkRight(ctx); err != nil {
		return nil, err
	}
	if err = p.audit(ctx, chain, names); versions.Unsound(err) {
		damage, err = err, nil
		p.abandon(chain[0].Chain)
	}
	pending := func(name string) bool {
		generation, cut, isRows := versions.CutOf(name)
		return isRows && generation == p.Folder.Generation && (cut > serial || open[cut])
	}
	return damage, errors.Join(err, p.prune(ctx, slices.DeleteFunc(names, pending), chain, before))
}

// abandon ends a chain that is damaged, unless it has ended already.
func (p *Publisher) abandon(chain int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attachedSound = false
	if latest := p.latest(); latest != nil && latest.Chain == chain {
		p.endChain()
	}
}

func (p *Publisher) prune(ctx context.Context, names []string, chain []*versions.Manifest, before time.Time) error {
	numbers := versions.Numbers(names)
	manifests, err := p.readManifests(ctx, numbers)
	if err != nil {
		return err
	}
	first, needed := retained(manifests, before)
	for _, m := range chain {
		needed = append(needed, m.Changes...)
	}
	keep := map[string]bool{}
	for _, file := range slices.Concat(needed, p.attached) {
		keep[file.Path()] = true
	}
	var old, files []string
	for _, name := range names {
		final, _, isDraft := strings.Cut(name, ".draft-")
		switch number := versions.Numbers([]string{final}); {
		case number == nil && !keep[name] && (!isDraft || !p.mayAttach(final)):
			files = append(files, name)
		case number != nil && number[0] < first:
			old = append(old, name)
		}
	}
	// The manifests go first, so that a version is not listed for longer than it can be opened.
	if err := p.remove(ctx, old); err != nil {
		return err
	}
	return p.remove(ctx, files)
}

// mayAttach reports whether this publisher may be writing an attachment of that name just now.
func (p *Publisher) mayAttach(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.chain) == 0 && slices.ContainsFunc(p.attached, func(f versions.File) bool { return f.Path() == name })
}

// readManifests returns the sound ones among some versions. It reads each only once.
func (p *Publisher) readManifests(ctx context.Context, numbers []int64) (manifests []*versions.Manifest, _ error) {
	known := p.tending.manifests
	if known == nil {
		known = map[int64]*versions.Manifest{}
		p.tending.manifests = known
	}
	maps.DeleteFunc(known, func(number int64, _ *versions.Manifest) bool {
		_, listed := slices.BinarySearch(numbers, number)
		return !listed
	})
	for _, number := range numbers {
		if known[number] == nil {
			brief, cancel := storage.Briefly(ctx)
			m, err := versions.Read(brief, p.Store, number)
			cancel()
			if versions.Unsound(err) {
				continue
			} else if err != nil {
				return nil, err
			}
			known[number] = m
		}
		manifests = append(manifests, known[number])
	}
	return manifests, nil
}

// retained returns the lowest version whose manifest must stay, and the files that must.
// However old it is, the last version with an earlier full copy stays, so that a reader has something if the latest copy is damaged.
func retained(manifests []*versions.Manifest, before time.Time) (first int64, needed []versions.File) {
	if len(manifests) == 0 {
		return 0, nil
	}
	oldest := len(manifests) - 1
	latest := manifests[oldest]
	for oldest > 0 && (manifests[oldest].Since == latest.Since || manifests[oldest].At.After(before)) {
		oldest--
	}
	first = min(manifests[oldest].Since+1, manifests[oldest].Number)
	for i, m := range manifests {
		if i >= oldest {
			needed = append(needed, m.Files()...)
		} else if m.Number >= first {
			needed = append(needed, m.Changes...)
		}
	}
	return first, needed
}

func (p *Publisher) remove(ctx context.Context, names []string) error {
	deleting, ctx := errgroup.WithContext(ctx)
	deleting.SetLimit(max(p.DeletesAtOnce, 1))
	for _, name := range names {
		remove := func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			brief, cancel := storage.Briefly(ctx)
			defer cancel()
			return p.Store.Delete(brief, name)
		}
		if p.DeletesAtOnce > 0 {
			deleting.Go(remove)
		} else if err := remove(); err != nil {
			return err
		}
	}
	return deleting.Wait()
}
