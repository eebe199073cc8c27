package frame

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
)

// AppendNarrow appends floats as bfloat16, rounded to the nearest even. The output may overlap the floats' own memory.
func AppendNarrow(out []byte, floats []float32) []byte {
	start := len(out)
	out = slices.Grow(out, 2*len(floats))[:start+2*len(floats)]
	for i, f := range floats {
		bits := math.Float32bits(f)
		// The largest finite numbers must not round up to an infinity.
		if bits<<1 < 0x7f7f<<17 {
			bits += 0x7fff + bits>>16&1
		}
		binary.LittleEndian.PutUint16(out[start+2*i:], uint16(bits>>16))
	}
	return out
}

// Widen undoes AppendNarrow. The narrow bytes may be the second half of the floats' own memory.
func Widen(floats []float32, narrow []byte) {
	for i := range floats {
		floats[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(narrow[2*i:])) << 16)
	}
}

// Widen turns the request's narrow ops into the float32 ones that a shard
// takes. Their values lie in scratch, which it returns.
func (r *Request) Widen(scratch []float32) []float32 {
	for i := range r.Shares {
		if s := &r.Shares[i]; s.Narrow != 0 {
			start, n := len(scratch), len(s.Values)/2
			scratch = slices.Grow(scratch, n)[:start+n]
			Widen(scratch[start:], s.Values)
			r.Wanted += int(s.Wanted)
			s.Values, s.Sent, s.Wanted = compute.Bytes(scratch[start:]), uint32(4*n), 2*s.Wanted
		}
	}
	return scratch
}

// Narrow rewrites, in place, the reply to a request that was widened, and returns its length.
func (r *Request) Narrow(reply []byte) int {
	out := reply[:0]
	for i := range r.Shares {
		part := reply[:r.Shares[i].Wanted]
		reply = reply[len(part):]
		switch {
		case r.Shares[i].Narrow != 0:
			out = AppendNarrow(out, compute.Words[float32](part))
		case cap(out)-len(out) == cap(part):
			// No earlier part has shrunk, so this one is already in place.
			out = out[:len(out)+len(part)]
		default:
			out = append(out, part...)
		}
	}
	return len(out)
}
