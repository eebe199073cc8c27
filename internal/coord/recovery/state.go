package recovery

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// Key names one of the program's own values.
type Key struct {
	Group uint64
	Name  string
	// Kept values never roll back, and belong to no group.
	Kept bool
}

func (k Key) list(state *pb.ProgramState) *[]*pb.Value {
	if k.Kept {
		return &state.Kept
	}
	return &state.Values
}

func (k Key) matches(v *pb.Value) bool { return v.Group == k.Group && v.Name == k.Name }

// Load returns a value, and whether there is one.
func (s *Manager) Load(key Key) ([]byte, bool) {
	values := *key.list(s.state.Load())
	if i := slices.IndexFunc(values, key.matches); i >= 0 {
		return values[i].Data, true
	}
	return nil, false
}

// Store writes a value to the folder. It waits for any checkpoint in progress. Otherwise the partitions
// that the checkpoint copies last could hold work that was started under the new value, while its manifest had the old.
func (s *Manager) Store(ctx context.Context, key Key, data []byte) error {
	if err := variable.CheckName(key.Name); err != nil {
		return fault.New(codes.InvalidArgument, "state: %v", err)
	}
	return s.exclusively(ctx, func(ctx context.Context) error {
		old := s.state.Load()
		state := &pb.ProgramState{Values: old.Values, Kept: old.Kept}
		values := key.list(state)
		*values = append(slices.DeleteFunc(slices.Clone(*values), key.matches), &pb.Value{Group: key.Group, Name: key.Name, Data: data})
		if err := s.Folder.WriteState(ctx, state); err != nil {
			return err
		}
		s.state.Store(state)
		return nil
	})
}
