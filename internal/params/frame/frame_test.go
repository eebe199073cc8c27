package frame

import (
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/shm"
)

func message(h Header, parts ...[]byte) []byte {
	return align(slices.Concat(Memory(&h), slices.Concat(parts...)))
}

func align(b []byte) []byte {
	aligned := compute.Bytes(make([]uint64, Padded(len(b))/8))
	return aligned[:copy(aligned, b)]
}

func pushAndPull() []byte {
	return message(Header{Map: 7, Seq: 3, Push: 2, Bytes: uint32(2*OpSize + 16)},
		Memory(&Op{Kind: Push, Keys: 1, Sent: 4}), compute.Bytes([]uint64{42}), compute.Bytes([]float32{1.5, 0}),
		Memory(&Op{Kind: Pull, Wanted: 12}))
}

// Nodes of two builds must agree on these, or node.Protocol must rise.
func TestFixedPartsKeepTheirSizes(t *testing.T) {
	if HeaderSize != 96 || OpSize != 32 || ReplySize != 8 {
		t.Errorf("sizes %d, %d and %d", HeaderSize, OpSize, ReplySize)
	}
}

func TestParseReadsARunOfRequests(t *testing.T) {
	var r Request
	rest, err := r.Parse(align(slices.Concat(pushAndPull(), message(Header{Map: 8}))))
	if err != nil || r.Map != 7 || r.Name().Push != 2 || len(r.Shares) != 2 || r.Wanted != 12 ||
		!slices.Equal(r.Shares[0].IDs, []uint64{42}) || !slices.Equal(compute.Words[float32](r.Shares[0].Values), []float32{1.5}) {
		t.Fatalf("got %+v, %v", r, err)
	}
	if rest, err = r.Parse(rest); err != nil || len(rest) != 0 || r.Map != 8 || len(r.Shares) != 0 || r.Wanted != 0 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestParseRefusesMalformedRequests(t *testing.T) {
	one := func(op Op) []byte { return message(Header{Bytes: uint32(OpSize)}, Memory(&op)) }
	half := Op{Kind: Pull, Wanted: MaxWanted/2 + 1}
	cases := map[string][]byte{
		"keys past the end":   one(Op{Kind: Pull, Keys: 1<<32 - 1}),
		"values past the end": one(Op{Kind: Push, Sent: 1<<32 - 1}),
		"no kind":             one(Op{}),
		"unknown kind":        one(Op{Kind: SetState + 1}),
		"a huge reply":        message(Header{Bytes: uint32(2 * OpSize)}, Memory(&half), Memory(&half)),
		"an odd length":       message(Header{Bytes: uint32(OpSize + 1)}, Memory(&Op{Kind: Push, Sent: 1}), []byte{0}),
	}
	var r Request
	for name, m := range cases {
		if _, err := r.Parse(m); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	whole := pushAndPull()
	for n := range whole {
		if _, err := r.Parse(whole[:n]); err == nil {
			t.Errorf("cut to %d bytes: no error", n)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(pushAndPull())
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Request
		if rest, err := r.Parse(align(data)); err == nil && (len(data)-len(rest))%8 != 0 {
			t.Errorf("the next request would start at byte %d", len(data)-len(rest))
		}
	})
}

func TestASharedRequestIsCheckedAndThenCannotChange(t *testing.T) {
	const opsAt, replyAt = 64, 256
	shared := shm.Mapping(align(make([]byte, replyAt+12)))
	ops := uint32(copy(shared[opsAt:], pushAndPull()[HeaderSize:]))
	var r Request
	parse := func(h Header, shared shm.Mapping) error {
		if _, err := r.ParseShared(message(h), shared); err != nil {
			return err
		}
		_, err := r.Room(shared)
		return err
	}
	good := Header{Bytes: ops, OpsAt: opsAt, ReplyAt: replyAt}
	for name, err := range map[string]error{
		"no shared memory":    parse(good, nil),
		"a reply past it":     parse(good, shared[:len(shared)-1]),
		"ops past it":         parse(Header{Bytes: 1<<32 - 8, OpsAt: opsAt, ReplyAt: replyAt}, shared),
		"a misaligned reply":  parse(Header{Bytes: ops, OpsAt: opsAt, ReplyAt: replyAt - 1}, shared),
		"only the ops' place": parse(Header{OpsAt: opsAt}, shared),
		"only the reply's":    parse(Header{ReplyAt: replyAt}, shared),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	if err := parse(good, shared); err != nil || !slices.Equal(r.Shares[0].IDs, []uint64{42}) {
		t.Fatalf("got %+v, %v", r, err)
	}
	clear(shared)
	if r.Header != (Header{Bytes: ops}) || r.Shares[0].Keys != 1 || r.Shares[1].Wanted != 12 {
		t.Errorf("got %+v", r)
	}
}
