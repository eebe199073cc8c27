package variable

import (
	"bytes"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

var onePartition = &pb.Job{Seed: 1, Partitions: 1}

func sgd() *pb.Optimizer { return &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1} }

func denseOf(size uint64) *pb.Variable {
	return &pb.Variable{Name: "w", Kind: pb.Variable_DENSE, Size: size, Optimizer: sgd()}
}

func tableOf(width uint64) *pb.Variable {
	return &pb.Variable{Name: "rows", Kind: pb.Variable_TABLE, Size: width, Optimizer: sgd()}
}

// held is the whole of a variable, on one partition.
type held struct {
	Share
	t *testing.T
	v *pb.Variable
}

func hold(t *testing.T, v *pb.Variable) held {
	t.Helper()
	if err := Check(v, 1); err != nil {
		t.Fatal(err)
	}
	return held{NewRule(v, onePartition).NewShare(0), t, v}
}

func writeOp(kind frame.Kind, keys []uint64, values ...float32) frame.Share {
	head := frame.Op{Kind: kind, Keys: uint32(len(keys)), Sent: uint32(4 * len(values))}
	return frame.Share{Op: head, IDs: keys, Values: compute.Bytes(values)}
}

func (h held) write(kind frame.Kind, scale float32, keys []uint64, values ...float32) {
	h.t.Helper()
	op := writeOp(kind, keys, values...)
	if !h.Fits(&op.Op) {
		h.t.Fatalf("%+v does not fit", op.Op)
	}
	h.Write(&op, scale)
}

func (h held) push(keys []uint64, values ...float32) { h.write(frame.Push, 1, keys, values...) }

func (h held) read(op frame.Op, keys ...uint64) []float32 {
	out := make([]float32, max(len(keys), 1)*int(h.v.Size))
	for i := range out {
		out[i] = -99
	}
	testkit.NoError(h.t, h.Read(&frame.Share{Op: op, IDs: keys}, compute.Bytes(out)))
	return out
}

func (h held) pull(keys ...uint64) []float32   { return h.read(frame.Op{Kind: frame.Pull}, keys...) }
func (h held) lookup(keys ...uint64) []float32 { return h.read(frame.Op{Kind: frame.Lookup}, keys...) }
func (h held) rows() int                       { return h.Share.(*Table).Len(false) }

func (h held) save() { testkit.NoError(h.t, h.Save(spool.Space{})) }

func (h held) exported(export func(Share, *pb.Share, *spool.Spool), head *pb.Share) []byte {
	h.t.Helper()
	out := spool.InMemory(nil)
	export(h.Share, head, out)
	testkit.NoError(h.t, out.Finish())
	body := make([]byte, out.Len())
	testkit.NoError(h.t, out.Read(body, 0))
	return body
}

// reloaded returns what a checkpoint would bring back.
func (h held) reloaded() held {
	h.t.Helper()
	var head pb.Share
	body, again := bytes.NewReader(h.exported(Share.Export, &head)), hold(h.t, h.v)
	if err := again.Import(spool.Space{}, &head, body); err != nil || body.Len() > 0 {
		h.t.Fatalf("%v, with %d bytes unread", err, body.Len())
	}
	return again
}
