package shard

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// Sections of this size are loaded several at a time, so that the disk reads while indexes are built.
const largeSection, loaders = 1 << 20, 4

// stored records the section that a partition was last written to or restored from. Its file may never have been
// finished, but then no request names that checkpoint as its base.
type stored struct {
	section *pb.Section
	shares  int
}

func (p *partition) mark(section *pb.Section) {
	p.stored = stored{section, len(p.shares)}
	for _, share := range p.shares {
		share.Mark()
	}
}

// plan estimates the size of the next section, and returns its base if it should be a delta. All sections of a chain
// must hold the same variables, because a new share has no record of its changes.
func (p *partition) plan(to *pb.Snapshot) (size int, base *pb.Section) {
	var whole, changes int
	chained := p.stored.section != nil && path.Dir(p.stored.section.File) == to.Base && p.stored.shares == len(p.shares)
	for _, share := range p.shares {
		all, changed, known := share.Sizes()
		whole += all
		changes += changed
		chained = chained && known
	}
	if chained && 100*changes < int(to.Percent)*whole {
		return changes, p.stored.section
	}
	return whole, nil
}

// loadAll fills new partitions. A section with no file leaves its partition empty.
func (c *contents) loadAll(ctx context.Context, store storage.Store, sections []*pb.Section) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(loaders)
	var err error
	for _, section := range sections {
		p, chain := c.partitions[section.Partition], chainOf(section)
		switch {
		case err != nil || section.File == "":
		case ctx.Err() != nil:
			err = ctx.Err()
		case chain[0].Length < largeSection:
			err = p.loadChain(ctx, c.space, store, chain)
		default:
			group.Go(func() error { return p.loadChain(ctx, c.space, store, chain) })
		}
	}
	return cmp.Or(group.Wait(), err)
}

// chainOf returns the sections that must be read to load a section: the full one first, and then each delta.
func chainOf(section *pb.Section) []*pb.Section {
	var chain []*pb.Section
	for ; section != nil; section = section.Base {
		chain = append(chain, section)
	}
	slices.Reverse(chain)
	return chain
}

func (p *partition) loadChain(ctx context.Context, space spool.Space, store storage.Store, chain []*pb.Section) error {
	for _, section := range chain {
		if err := p.load(ctx, space, store, section); err != nil {
			return fmt.Errorf("%s, partition %d: %w", section.File, section.Partition, err)
		}
	}
	p.mark(chain[len(chain)-1])
	return nil
}
