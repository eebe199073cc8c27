package saved

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/tensors"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/train/nn"
)

// openVersion folds a version's chain into a private copy.
func openVersion(ctx context.Context, dir string, v *Version) (*Model, error) {
	store := storage.Open(dir)
	if len(v.Attached) == 0 {
		return nil, errors.New("it has no description, so it is not the trainer's")
	}
	var description bytes.Buffer
	if err := v.Attached[0].CopyTo(ctx, store, &description); err != nil {
		return nil, err
	}
	m := &Model{dir: storage.Join(dir, versions.Folder), path: storage.Join(dir, versions.Path(v.Number)), Published: v}
	if err := m.describe(description.Bytes()); err != nil {
		return nil, fmt.Errorf("%s: %w", v.Attached[0].Path(), err)
	}
	same := func(listed Parameter, p *nn.Parameter) bool {
		return listed.Name == p.Name && listed.Table == p.Table && slices.Equal(listed.Shape, p.Shape)
	}
	if m.Sharded() || !slices.EqualFunc(m.Parameters, m.published(m.parameters), same) {
		return nil, fmt.Errorf("%s: its parameters are not those that this build gives its network", v.Attached[0].Path())
	}
	chain, err := versions.Chain(ctx, store, v)
	if err != nil {
		return nil, err
	}
	size := m.layOut(v, chain)
	m.mapped, err = privateCopy(size, func(to io.WriterAt) error {
		// This gives a temporary file its size. The room that is never filled takes neither disk nor memory.
		if _, err := to.WriteAt([]byte{0}, size-1); err != nil {
			return err
		}
		return versions.Fold(ctx, store, v, chain, m.variables(), func(b versions.Block) error { return m.ranges[b.Variable].add(to, b) })
	})
	if err != nil {
		return nil, err
	}
	if m.Catalog != 0 {
		rows := m.ranges[len(m.parameters)].in(m.mapped)
		m.ranges = m.ranges[:len(m.parameters)]
		m.Items, _, err = m.ItemsAfter(nil, []Change{{Weights: rows}})
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	for _, r := range m.ranges {
		m.Weights = append(m.Weights, r.in(m.mapped))
	}
	m.readValues(ctx)
	return m, nil
}

// layOut gives each table an empty range, with room after it for all its rows in a version's files. It returns the size of the whole.
func (m *Model) layOut(v *Version, chain []*Version) (size int64) {
	files := slices.Clone(v.Full)
	for _, version := range chain {
		files = append(files, version.Changes...)
	}
	parameters := m.published(m.parameters)
	m.ranges = make([]ranges, len(parameters))
	for i, p := range parameters {
		r, floats, rows := &m.ranges[i], int64(p.Size()), int64(0)
		if p.Table {
			for _, file := range files {
				rows += file.RowsOf(i)
			}
			r.width, floats = p.Size(), rows*floats
		}
		r.keys = tensors.Range{Offset: size}
		r.values = tensors.Range{Offset: size + rows*keyBytes}
		if !p.Table {
			r.values.Size = floats * floatBytes
		}
		// Keys must be aligned.
		size = r.values.Offset + (floats+floats%2)*floatBytes
	}
	// No range begins at the very end, where a read of no bytes would fail.
	return size + keyBytes
}

// add writes a block to its place. A table's range grows by it.
func (r *ranges) add(to io.WriterAt, b versions.Block) error {
	keys, values := compute.Bytes(b.Keys), compute.Bytes(b.Values)
	if r.width == 0 {
		_, err := to.WriteAt(values, r.values.Offset+int64(b.First)*floatBytes)
		return err
	}
	if _, err := to.WriteAt(keys, r.keys.Offset+r.keys.Size); err != nil {
		return err
	}
	_, err := to.WriteAt(values, r.values.Offset+r.values.Size)
	r.keys.Size += int64(len(keys))
	r.values.Size += int64(len(values))
	return err
}
