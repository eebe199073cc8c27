package variable

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
)

// Share is one partition's part of one variable.
type Share interface {
	// Fits reports whether an op has the sizes that this share expects. It
	// reads nothing that changes. The other methods take only ops that fit.
	Fits(op *frame.Op) bool
	// Read fills out with what the op wants.
	Read(op *frame.Share, out []byte) error
	// Write applies the op, at a multiple of the learning rate.
	Write(op *frame.Share, scale float32)
	// Sum adds pushes up, in order, into one. It may use their memory. If any sets a dense variable, the first such stands for all.
	Sum(pushes []frame.Share) frame.Share
	// Save copies the weights to the saved twin, which goes to a file unless it is small.
	Save(space spool.Space) error
	// Export appends the share's arrays to out, and describes them in head.
	Export(head *pb.Share, out *spool.Spool)
	// Import undoes Export. It also applies the output of ExportChanges, to a share in the state that the exporter had
	// at its mark.
	Import(space spool.Space, head *pb.Share, from io.Reader) error
	// Mark makes this state the one that changes are counted from.
	Mark()
	// Sizes returns the bytes that Export would append, and about those that ExportChanges
	// would. It reports false if the changes are not known, as before the first Mark.
	Sizes() (whole, changes int, known bool)
	// ExportChanges is Export for only what has changed since the mark, which must be known.
	ExportChanges(head *pb.Share, out *spool.Spool)
}

var errShape = errors.New("a variable's stored size does not match its description")

// AddShares adds a partition's share of the variable to those of others, by id. A joint table adds those of its parts too,
// and so a part adds none itself.
func (r *Rule) AddShares(shares map[uint64]Share, partition int) {
	if r.isPart {
		return
	}
	share := r.NewShare(partition)
	if share == nil {
		return
	}
	shares[r.Id] = share
	for i, part := range r.Parts {
		shares[part.Id] = TableOf(share).partAt(i)
	}
}

// NewShare returns a partition's share in its starting state, or nil if it has none.
func (r *Rule) NewShare(partition int) Share {
	if r.Kind == pb.Variable_TABLE {
		return newTable(r)
	}
	lo, hi := HandleOf(r.Variable).Block(partition, r.partitions)
	if lo == hi {
		return nil
	}
	if r.Kind == pb.Variable_COUNTER {
		return &counter{}
	}
	d := &dense{rule: r, n: hi - lo, record: make([]float32, recordLength(r.Optimizer, hi-lo)), saved: spool.InMemory(nil)}
	r.start(d.record[:d.n], 0, lo)
	r.reset(d.split())
	return d
}

// NewShareBytes returns the memory that NewShare takes at once.
func (r *Rule) NewShareBytes(partition int) int {
	if r.Kind != pb.Variable_DENSE {
		return 0
	}
	lo, hi := HandleOf(r.Variable).Block(partition, r.partitions)
	return 4 * recordLength(r.Optimizer, hi-lo)
}

// carries reports whether an op reads or writes exactly that many bytes.
func carries(op *frame.Op, bytes int) bool {
	if op.Kind.Writes() {
		return op.Kind <= frame.SetState && int(op.Sent) == bytes && op.Wanted == 0 && op.Saved == 0
	}
	return int(op.Wanted) == bytes && op.Sent == 0
}

func appendArray(head *pb.Share, out *spool.Spool, chunks ...[]float32) {
	start := out.Len()
	for _, chunk := range chunks {
		out.Add(compute.Bytes(chunk))
	}
	head.Words = append(head.Words, uint64(out.Len()-start)/4)
}

func appendTwin(head *pb.Share, out, content *spool.Spool) {
	out.AddSpool(content)
	head.Words = append(head.Words, uint64(content.Len())/4)
}

func readFloats(from io.Reader, into []float32) error {
	_, err := io.ReadFull(from, compute.Bytes(into))
	return err
}

// markable records whether Mark has been called.
type markable struct{ marked bool }

func (m *markable) Mark() { m.marked = true }

type dense struct {
	markable
	rule   *Rule
	n      int
	record []float32
	steps  uint32
	writes uint64
	// saved is empty, or holds what Rule.denseTwinLength says.
	saved *spool.Spool
}

func (d *dense) split() (weights, state []float32) { return d.record[:d.n], d.record[d.n:] }

func (d *dense) Fits(op *frame.Op) bool {
	if op.Kind.MovesState() {
		return op.Keys == 0 && carries(op, 4*d.n*d.rule.stateLength(1))
	}
	return op.Keys == 0 && carries(op, 4*d.n)
}

func (d *dense) Read(op *frame.Share, out []byte) error {
	switch {
	case op.Kind == frame.LookupState:
		return d.readState(op.Saved != 0, compute.Words[float32](out))
	case op.Saved == 0:
		kernel.Copy(compute.Words[float32](out), d.record[:d.n])
	case d.saved.Len() == 0:
		clear(out)
	default:
		return d.saved.Read(out, 0)
	}
	return nil
}

func (d *dense) Write(op *frame.Share, scale float32) {
	d.writes++
	values := compute.Words[float32](op.Values)
	switch op.Kind {
	case frame.Set:
		copy(d.record, values)
		d.rule.reset(d.split())
		d.steps = 0
	case frame.SetState:
		d.setState(values)
	default:
		weights, state := d.split()
		d.steps = nextStep(d.rule.forget(weights, state, d.steps))
		d.rule.update(weights, state, values, d.steps, scale)
	}
}

func (d *dense) Sum(pushes []frame.Share) frame.Share {
	if first := slices.IndexFunc(pushes, func(push frame.Share) bool { return push.Kind == frame.Set }); first >= 0 {
		return pushes[first]
	}
	for _, push := range pushes[1:] {
		kernel.Add(compute.Words[float32](pushes[0].Values), compute.Words[float32](push.Values))
	}
	return pushes[0]
}

func (d *dense) Save(space spool.Space) error {
	saved := d.newTwin(space, d.rule.denseTwinLength(d.n))
	saved.Add(compute.Bytes(d.record[:d.rule.savedLength(d.n)]))
	if d.rule.SavesState {
		saved.Add(binary.LittleEndian.AppendUint32(nil, d.steps))
	}
	return d.setTwin(saved)
}

func (d *dense) newTwin(space spool.Space, words int) *spool.Spool {
	return newTwinSpool(space, 4*words, 4*d.rule.savedLength(int(d.rule.Size)))
}

func (d *dense) setTwin(saved *spool.Spool) error {
	if err := saved.Finish(); err != nil {
		return err
	}
	d.saved.Close()
	d.saved = saved
	return nil
}

func (d *dense) Export(head *pb.Share, out *spool.Spool) {
	head.Clock = uint64(d.steps)
	appendArray(head, out, d.record)
	appendTwin(head, out, d.saved)
}

func (d *dense) Sizes() (whole, changes int, known bool) {
	whole = 4*len(d.record) + d.saved.Len()
	return whole, whole, d.marked
}

func (d *dense) ExportChanges(head *pb.Share, out *spool.Spool) { d.Export(head, out) }

func (d *dense) Import(space spool.Space, head *pb.Share, from io.Reader) error {
	record, twin := uint64(len(d.record)), uint64(d.rule.denseTwinLength(d.n))
	if !slices.Equal(head.Words, []uint64{record, 0}) && !slices.Equal(head.Words, []uint64{record, twin}) {
		return errShape
	}
	d.steps = uint32(head.Clock)
	if err := readFloats(from, d.record); err != nil {
		return err
	}
	d.rule.align(d.split())
	saved := d.newTwin(space, int(head.Words[1]))
	err := readBatches(from, head.Words[1], 1, func(batch []float32) { saved.Add(compute.Bytes(batch)) })
	return cmp.Or(err, d.setTwin(saved))
}

type counter struct {
	markable
	count int64
}

func (c *counter) Fits(op *frame.Op) bool {
	return op.Keys == 0 && op.Kind != frame.Set && !op.Kind.MovesState() && carries(op, 8)
}

func (c *counter) Read(_ *frame.Share, out []byte) error {
	binary.LittleEndian.PutUint64(out, uint64(c.count))
	return nil
}

func (c *counter) Write(op *frame.Share, _ float32) { c.count += compute.Words[int64](op.Values)[0] }

func (c *counter) Sum(pushes []frame.Share) frame.Share {
	for _, push := range pushes[1:] {
		compute.Words[int64](pushes[0].Values)[0] += compute.Words[int64](push.Values)[0]
	}
	return pushes[0]
}

func (c *counter) Save(spool.Space) error { return nil }

func (c *counter) Export(head *pb.Share, _ *spool.Spool) { head.Count = c.count }

func (c *counter) Sizes() (whole, changes int, known bool) { return 0, 0, c.marked }

func (c *counter) ExportChanges(head *pb.Share, out *spool.Spool) { c.Export(head, out) }

func (c *counter) Import(_ spool.Space, head *pb.Share, _ io.Reader) error {
	c.count = head.Count
	return nil
}
