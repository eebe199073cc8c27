package ps

import (
	"context"
	"unsafe"

	"github.com/muster/muster/internal/params/client"
)

// Op is a read or a write for [Do]. It refers to the caller's memory, which
// must be left alone until Do returns.
type Op struct{ op client.Op }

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
