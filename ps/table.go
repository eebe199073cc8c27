package ps

import (
	"context"
	"sync"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/variable"
)

// Table is an embedding table: a row of floats for any 64-bit id. A row is
// stored once it has been pushed to or set. Slices of rows hold them end to end.
type Table variable.Handle

// Name returns the name that the table was declared with.
func (t Table) Name() string { return variable.Handle(t).Name() }

// Width returns the length of a row.
func (t Table) Width() int { return variable.Handle(t).Size() }

// Saved returns a handle that reads the weights as the coordinator's SaveWeights last copied them.
func (t Table) Saved() Table { return Table(variable.Handle(t).Saved()) }

// Pull returns a row for each id, for training. An absent row has its starting
// value, which follows from the seed, the table's name and the id.
func (t Table) Pull(ctx context.Context, ids []uint64) ([]float32, error) {
	return t.read(ctx, frame.Pull, ids)
}

// Lookup returns a row for each id, for evaluation. An absent row is zeros.
func (t Table) Lookup(ctx context.Context, ids []uint64) ([]float32, error) {
	return t.read(ctx, frame.Lookup, ids)
}

// Push has the optimizer apply a gradient for each id. Those of a repeated id are summed.
func (t Table) Push(ctx context.Context, ids []uint64, gradients []float32) error {
	return t.write(ctx, frame.Push, ids, gradients, kernel.Add)
}

// Set replaces rows and resets their optimizer state. A repeated id gets its last row.
// Like every write, it is for closures.
func (t Table) Set(ctx context.Context, ids []uint64, rows []float32) error {
	return t.write(ctx, frame.Set, ids, rows, func(to, from []float32) { copy(to, from) })
}

// Rows returns the number of rows that are stored.
func (t Table) Rows(ctx context.Context) (int64, error) { return client.Rows(ctx, variable.Handle(t)) }

// Scan visits the stored rows, a few megabytes at a time. Their order is the same on any cluster.
// It reads ahead, so it may miss a change to a row that it has yet to visit.
func (t Table) Scan(ctx context.Context, visit func(ids []uint64, rows []float32) error) error {
	return client.Scan(ctx, variable.Handle(t), visit)
}

// Shard describes a safetensors file with some of a table's rows. For a table called T it holds
// the tensors "T/keys" (U64, [Rows]) and "T/rows" (F32, [Rows, width]).
type Shard struct {
	// File is the file's name in its folder. The name comes from the checksum, so a file never replaces one with other content.
	File        string
	Rows, Bytes int64
	// SHA256 is the checksum of the file, in hexadecimal.
	SHA256 string
}

// WriteShards has the servers write the stored rows, side by side, to a subfolder of the job's folder, such as "vectors/items".
// No row passes through the caller. The shards have about 16 MiB at most, and are listed in the order of Scan. They depend
// only on the rows and on the number of partitions. A weight that is not finite fails the call, with the reason "diverged".
//
// Nothing is removed, even after a failure. The folder may hold other shards too, so keep the list.
func (t Table) WriteShards(ctx context.Context, subfolder string) ([]Shard, error) {
	written, err := client.WriteShards(ctx, variable.Handle(t), subfolder)
	if err != nil {
		return nil, err
	}
	shards := make([]Shard, len(written))
	for i, w := range written {
		shards[i] = Shard{File: w.File, Rows: w.Rows, Bytes: w.Bytes, SHA256: w.Sha256}
	}
	return shards, nil
}

// PullOp is Pull into a row for each distinct id.
func (t Table) PullOp(keys *Keys, into []float32) Op { return t.op(frame.Pull, keys, into) }

// LookupOp is Lookup into a row for each distinct id.
func (t Table) LookupOp(keys *Keys, into []float32) Op { return t.op(frame.Lookup, keys, into) }

// PushOp is Push with a gradient for each distinct id.
func (t Table) PushOp(keys *Keys, gradients []float32) Op { return t.op(frame.Push, keys, gradients) }

// SetOp is Set with a row for each distinct id.
func (t Table) SetOp(keys *Keys, rows []float32) Op { return t.op(frame.Set, keys, rows) }

// MarshalBinary lets the handle travel in a closure's arguments.
func (t Table) MarshalBinary() ([]byte, error) { return variable.Handle(t).Marshal(), nil }

// UnmarshalBinary undoes MarshalBinary.
func (t *Table) UnmarshalBinary(data []byte) error { return (*variable.Handle)(t).Unmarshal(data) }

func (t Table) op(kind frame.Kind, keys *Keys, floats []float32) Op {
	return Op{client.Op{Variable: variable.Handle(t), Kind: kind, Keys: keys.inner(), Floats: floats}}
}

// batch is the distinct ids of a call, with a row for each.
type batch struct {
	keys Keys
	rows []float32
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch(ids []uint64, width int) *batch {
	b := batches.Get().(*batch)
	b.keys.Reset(ids)
	b.rows = compute.Resize(b.rows, b.keys.Len()*width)
	return b
}

func (t Table) read(ctx context.Context, kind frame.Kind, ids []uint64) ([]float32, error) {
	width := t.Width()
	b := newBatch(ids, width)
	defer batches.Put(b)
	if err := Do(ctx, t.op(kind, &b.keys, b.rows)); err != nil {
		return nil, err
	}
	rows := make([]float32, len(ids)*width)
	for i, place := range b.keys.Index() {
		copy(rows[i*width:][:width], b.rows[int(place)*width:])
	}
	return rows, nil
}

func (t Table) write(ctx context.Context, kind frame.Kind, ids []uint64, rows []float32, merge func(to, from []float32)) error {
	width := t.Width()
	if len(rows) != len(ids)*width {
		return client.Refuse(ctx, client.WrongLength(variable.Handle(t), len(rows), len(ids)*width))
	}
	b := newBatch(ids, width)
	defer batches.Put(b)
	clear(b.rows)
	for i, place := range b.keys.Index() {
		merge(b.rows[int(place)*width:][:width], rows[i*width:][:width])
	}
	return Do(ctx, t.op(kind, &b.keys, b.rows))
}
