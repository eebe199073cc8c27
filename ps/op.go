package ps

import (
	"context"
	"math"
	"time"
	"unsafe"

	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/params/frame"
)

// Op is a read or a write for [Do]. It refers to the caller's memory, which
// must be left alone until Do returns.
type Op struct{ op client.Op }

// At says when the events behind a push or a set of a table's rows happened, for a table that was declared with [ExpireAfter]. That many
// of them happened at that time or later. The table's time moves only once four events have reached it, in one push or several in a row.
//
// Any other op is returned as it is, and so is one with a time before 1970 or after 2105.
func (o Op) At(when time.Time, events int) Op {
	seconds := when.Unix()
	writesRows := (o.op.Kind == frame.Push || o.op.Kind == frame.Set) && o.op.Keys != nil
	if writesRows && seconds > 0 && seconds <= math.MaxUint32 {
		o.op.Time, o.op.Events = uint32(seconds), uint16(min(max(events, 0), math.MaxUint16))
	}
	return o
}

// Do runs ops in one round trip. All its writes together are one push, and its
// reads see them, except within a round, whose pushes wait for its end.
//
// If ctx ends, a call that only reads returns at once. A push that has been
// sent waits for its outcome.
func Do(ctx context.Context, ops ...Op) error {
	// An Op holds nothing else, so the slice need not be copied.
	return client.Do(ctx, unsafe.Slice((*client.Op)(unsafe.Pointer(unsafe.SliceData(ops))), len(ops)))
}

// Keys holds the distinct ids of a batch, so that each is sent once. The zero
// value is empty, and one that is reused allocates nothing.
type Keys struct{ keys client.Keys }

// Reset replaces the batch. It keeps no reference to ids.
func (k *Keys) Reset(ids []uint64) { k.keys.Reset(ids) }

// Len returns the number of distinct ids.
func (k *Keys) Len() int { return len(k.keys.IDs()) }

// IDs returns the distinct ids, in the order of an op's rows. That order
// depends on the batch alone. The slice must not be changed.
func (k *Keys) IDs() []uint64 { return k.keys.IDs() }

// Index returns the place in IDs of each id of the batch. The slice must not be changed.
func (k *Keys) Index() []int32 { return k.keys.Index() }

func (k *Keys) inner() *client.Keys {
	if k == nil {
		return nil
	}
	return &k.keys
}
