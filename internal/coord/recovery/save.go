package recovery

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// saving is the name of the value that marks a Save under way. No program can use it.
const saving = ""

// Save copies the weights of a group's variables to their saved twins. It stores a mark while
// it does, so that a successor finishes an interrupted Save and never finds old and new twins mixed.
func (s *Manager) Save(ctx context.Context, group uint64) error {
	return s.exclusively(ctx, func(ctx context.Context) error {
		state := s.state.Load()
		marked := append(slices.Clip(state.Values), &pb.Value{Group: group, Name: saving})
		if err := s.Folder.WriteState(ctx, &pb.ProgramState{Values: marked, Kept: state.Kept}); err != nil {
			return err
		}
		err := s.save(ctx, group)
		if err != nil && !s.dropped(err) {
			return err
		}
		return cmp.Or(s.Folder.WriteState(ctx, state), err)
	})
}

func (s *Manager) save(ctx context.Context, group uint64) error {
	return s.changeGroup(ctx, group, &pb.ControlRequest{Op: &pb.ControlRequest_Save{Save: &pb.Save{Group: group}}})
}

// finishSave repeats a Save that the last coordinator left under way, and removes its mark.
func (s *Manager) finishSave(ctx context.Context, state *pb.ProgramState) error {
	last := len(state.Values) - 1
	if last < 0 || state.Values[last].Name != saving {
		return nil
	}
	group := state.Values[last].Group
	state.Values = state.Values[:last]
	if err := s.save(ctx, group); !s.dropped(err) {
		return err
	}
	return nil
}
