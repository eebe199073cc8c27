package versions

import (
	"bytes"
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage"
)

const (
	// filesAtOnce is how many small files are fetched side by side, as a chain has many and S3 takes long for each.
	filesAtOnce = 16
	smallBytes  = 2 << 20
)

// Chain returns the manifests whose changes a version needs, the latest first. For one that began its chain there are none.
func Chain(ctx context.Context, store storage.Store, m *Manifest) ([]*Manifest, error) {
	if m.Number == m.Since {
		return nil, nil
	}
	chain := []*Manifest{m}
	for next := m.Number - 1; next > m.Since; next -= filesAtOnce {
		some := make([]*Manifest, min(filesAtOnce, next-m.Since))
		err := sideBySide(len(some), func(i int) (err error) {
			some[i], err = Read(ctx, store, next-int64(i))
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, before := range some {
			if !chain[len(chain)-1].Follows(before) {
				return nil, &Error{Path(before.Number), damaged("it is not the version that the next one follows")}
			}
			chain = append(chain, before)
		}
	}
	return chain, nil
}

// sideBySide makes n calls at once, and returns the first error. A single call stays on this goroutine.
func sideBySide(n int, do func(i int) error) error {
	if n == 1 {
		return do(0)
	}
	var running errgroup.Group
	for i := range n {
		running.Go(func() error { return do(i) })
	}
	return running.Wait()
}

// Fold visits each of a version's weights once, in an order that depends only on its files. The blocks have no evictions, and are
// sound only if it then returns nil. The chain is from [Chain]. Only the keys that changed in it are held in memory.
func Fold(ctx context.Context, store storage.Store, m *Manifest, chain []*Manifest, variables []Variable, visit func(Block) error) error {
	f := folding{variables: variables, visit: visit, dense: make([]int, len(variables))}
	for range variables {
		f.settled = append(f.settled, map[uint64]struct{}{})
	}
	// The latest changes come first, so the first word on a key is final.
	for some := range slices.Chunk(chain, filesAtOnce) {
		var files []File
		for _, version := range some {
			files = append(files, version.Changes...)
		}
		fetched, err := Prefetch(ctx, store, files)
		if err != nil {
			return err
		}
		for _, version := range some {
			if err := f.add(ctx, fetched, version.Changes, true); err != nil {
				return err
			}
		}
	}
	if err := f.add(ctx, store, m.Full, false); err != nil {
		return err
	}
	for i, v := range variables {
		if !v.Table && f.dense[i] != v.Size {
			return &Error{Path(m.Number), damaged("it lacks a part of dense variable %d", i)}
		}
	}
	return nil
}

type folding struct {
	variables []Variable
	visit     func(Block) error
	// settled has the keys of each table that later versions have set or evicted.
	settled []map[uint64]struct{}
	// dense counts the weights that have been visited of each dense variable. A version has all of one, or none.
	dense []int
}

// add visits what is new in the files of one version's changes, or in those of a full copy.
func (f *folding) add(ctx context.Context, store storage.Store, files []File, remember bool) error {
	before := slices.Clone(f.dense)
	for _, file := range files {
		err := file.Blocks(ctx, store, f.variables, func(b Block) error {
			switch {
			case f.variables[b.Variable].Table:
				return f.visit(f.unsettled(b, remember))
			case before[b.Variable] > 0:
				return nil
			}
			f.dense[b.Variable] += len(b.Values)
			return f.visit(b)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// unsettled drops the rows that a later version has replaced or evicted.
func (f *folding) unsettled(b Block, remember bool) Block {
	settled, width := f.settled[b.Variable], f.variables[b.Variable].Size
	kept := Block{Variable: b.Variable, Keys: b.Keys[:0], Values: b.Values[:0]}
	for i, key := range b.Keys {
		if _, found := settled[key]; found {
			continue
		}
		if remember {
			settled[key] = struct{}{}
		}
		kept.Keys = append(kept.Keys, key)
		kept.Values = append(kept.Values, b.Values[i*width:][:width]...)
	}
	for _, key := range b.Evicted {
		settled[key] = struct{}{}
	}
	return kept
}

// prefetched is a store that has some files in memory.
type prefetched struct {
	storage.Store
	contents map[string][]byte
}

// Prefetch reads the small ones among some files side by side, and returns a store that opens those from memory.
func Prefetch(ctx context.Context, store storage.Store, files []File) (storage.Store, error) {
	small := slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Bytes > smallBytes })
	p := prefetched{store, map[string][]byte{}}
	for some := range slices.Chunk(small, filesAtOnce) {
		contents := make([]bytes.Buffer, len(some))
		if err := sideBySide(len(some), func(i int) error {
			contents[i].Grow(int(some[i].Bytes) + bytes.MinRead)
			return some[i].CopyTo(ctx, store, &contents[i])
		}); err != nil {
			return nil, err
		}
		for i, f := range some {
			p.contents[f.Path()] = contents[i].Bytes()
		}
	}
	return p, nil
}

func (p prefetched) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	if content, found := p.contents[name]; found && offset == 0 {
		return io.NopCloser(bytes.NewReader(content)), nil
	}
	return p.Store.Open(ctx, name, offset)
}
