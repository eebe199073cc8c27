package coordinator

import (
	"context"

	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/storage"
)

// ReadKept returns a value of [NewKept] from another job's folder, and whether that has one. It writes nothing there.
func ReadKept[T any](ctx context.Context, folder, name string) (value T, found bool, err error) {
	state, err := records.PeekState(ctx, storage.Open(folder))
	for _, kept := range state.GetKept() {
		if kept.Name == name {
			value, err = codec.Decode[T](kept.Data)
			return value, true, err
		}
	}
	return value, false, err
}
