package recovery

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
)

// Map returns where the partitions are.
func (s *Manager) Map() *pb.Map { return s.placed.Load() }

// Owners returns the place of the server that answers for each partition.
func (s *Manager) Owners() []uint32 { return placement.Primaries(s.Map()) }

func (s *Manager) nextVersion() uint64 {
	s.versions++
	return s.Folder.Generation<<32 | s.versions
}

// NeedsHeal reports whether a lost server is still in the latest map, or in the map that the servers have.
func (s *Manager) NeedsHeal() bool {
	m := s.installed.Load()
	for place, server := range s.Servers.Roster() {
		if server.Lost != nil && (placement.IsMember(m, place) || placement.IsMember(s.Map(), place)) {
			return true
		}
	}
	return false
}

// Heal has copies take over from the servers that are lost. If some partition has none, it returns that server's error.
func (s *Manager) Heal(ctx context.Context) error {
	if !s.NeedsHeal() {
		return nil
	}
	return s.exclusively(ctx, s.heal)
}

func (s *Manager) heal(ctx context.Context) error {
	for s.NeedsHeal() {
		roster := s.Servers.Roster()
		lost := func(place int) bool { return roster[place].Lost != nil && placement.IsMember(s.Map(), place) }
		orphan := placement.Orphan(s.Map(), lost)
		for place := range roster {
			// Until the generation has adopted a map, it has none to change.
			if orphan < 0 && !s.adopted && lost(place) {
				orphan = place
			}
		}
		if orphan >= 0 {
			s.halfDone = roster[orphan].Lost
			return s.halfDone
		}
		draft := placement.Draft(s.Map(), s.nextVersion())
		placement.Remove(draft, lost)
		if err := s.enact(ctx, draft); err != nil {
			return err
		}
	}
	return nil
}

// enact stores a map, and then installs it. After a failed write the map may or may not be stored,
// so neither it nor the previous map is safe to act on. The job must restart, and the new generation reads which it is.
func (s *Manager) enact(ctx context.Context, m *pb.Map) error {
	if err := s.Folder.WriteMap(ctx, m); err != nil {
		stuck := fault.Because(fault.ServerLost, codes.Unavailable, "its partitions have no place, as their map cannot be stored: %v", err)
		stuck.Origin = fault.Node{Role: pb.RoleServer, Addr: s.Map().Servers[s.Owners()[0]].Addr}
		s.halfDone = stuck
		return stuck
	}
	return s.install(ctx, m)
}

// install tells the servers, and only then the workers.
func (s *Manager) install(ctx context.Context, m *pb.Map) error {
	s.placed.Store(m)
	replies := s.Servers.Each(ctx, s.numbered(toAll(&pb.ControlRequest{Op: &pb.ControlRequest_Place{Place: m}})))
	if s.halfDone = s.refusal(replies); s.halfDone != nil {
		return s.halfDone
	}
	s.installed.Store(m)
	if s.Placed != nil {
		s.Placed(m)
	}
	return nil
}

// Rebalance takes one step towards the map that the roster calls for, and
// reports whether there was one to take. Training goes on between steps, and during them.
func (s *Manager) Rebalance(ctx context.Context) (stepped bool, err error) {
	err = s.exclusively(ctx, func(ctx context.Context) error {
		if err := s.heal(ctx); err != nil {
			return err
		}
		roster := s.Servers.Roster()
		newcomers, drained := s.newcomers(roster), s.drained(roster)
		move, needed := placement.Next(s.Map(), roster, max(s.Replicas, 1))
		stepped = true
		switch {
		case len(newcomers) > 0:
			return s.enlist(ctx, roster, newcomers)
		case len(drained) > 0:
			draft := placement.Draft(s.Map(), s.nextVersion())
			placement.Remove(draft, func(place int) bool { return slices.Contains(drained, place) })
			return s.enact(ctx, draft)
		case needed:
			return s.move(ctx, move)
		}
		stepped = false
		return nil
	})
	if errors.Is(err, ErrInterrupted) {
		err = nil
	}
	return stepped, err
}

func (s *Manager) newcomers(roster []placement.Server) (places []int) {
	for place, server := range roster {
		if !placement.IsMember(s.Map(), place) && server.Lost == nil && !server.Waiting && !server.Leaving {
			places = append(places, place)
		}
	}
	return places
}

func (s *Manager) drained(roster []placement.Server) (places []int) {
	copies, _ := placement.Count(s.Map())
	for place, held := range copies {
		if held == 0 && roster[place].Leaving && placement.IsMember(s.Map(), place) {
			places = append(places, place)
		}
	}
	return places
}

// enlist empties some servers and adds them to the map.
func (s *Manager) enlist(ctx context.Context, roster []placement.Server, places []int) error {
	if s.Vet != nil {
		if err := s.Vet(ctx, places); err != nil {
			return err
		}
	}
	draft := placement.Draft(s.Map(), s.nextVersion())
	for _, place := range places {
		placement.Admit(draft, place, roster[place])
	}
	if err := s.sendToOutsiders(ctx, places, &pb.ControlRequest{Op: &pb.ControlRequest_Install{}}); err != nil {
		return err
	}
	empty := &pb.Restore{Lineage: s.lineage, Job: s.Folder.Job, Catalog: s.catalog, Folder: s.Location, Map: draft}
	if err := s.sendToOutsiders(ctx, places, &pb.ControlRequest{Op: &pb.ControlRequest_Restore{Restore: empty}}); err != nil {
		return err
	}
	defer s.tidiness.catchUp(nil)
	if err := s.sendToOutsiders(ctx, places, tidyRequest(s.tidiness.catchUp(places))); err != nil {
		return err
	}
	// A server that holds nothing does no harm in a stored map, so a failure to store this one stops nothing.
	if err := s.Folder.WriteMap(ctx, draft); err != nil {
		return err
	}
	s.Log.Info("servers were taken in", zap.Int("servers", len(places)))
	return s.install(ctx, draft)
}

// move fills the new copy while the primary goes on serving. If another copy is to
// become the primary, the old primary then stops, and all copies catch up with it.
func (s *Manager) move(ctx context.Context, move placement.Move) error {
	m := s.Map()
	was := m.Partitions[move.Partition].Copies
	var steps []*pb.HandOver
	target := slices.IndexFunc(move.Copies, func(place uint32) bool { return !slices.Contains(was, place) })
	if target >= 0 {
		if err := s.checkRoom(ctx, int(was[0]), int(move.Copies[target])); err != nil {
			return err
		}
		steps = append(steps, &pb.HandOver{CopyTo: &move.Copies[target]})
	}
	if move.Copies[0] != was[0] {
		steps = append(steps, &pb.HandOver{Seal: true})
	}
	s.tidiness.setMoving(true)
	defer s.tidiness.setMoving(false)
	for _, step := range steps {
		step.Map, step.Partition = m.Version, uint32(move.Partition)
		if _, err := s.sendSlow(ctx, toSome(&pb.ControlRequest{Op: &pb.ControlRequest_HandOver{HandOver: step}}, int(was[0]))); err != nil {
			return s.undoMove(ctx, m, err)
		}
	}
	draft := placement.Draft(m, s.nextVersion())
	draft.Partitions[move.Partition].Copies = move.Copies
	if move.Copies[0] != was[0] {
		draft.Partitions[move.Partition].Since = draft.Version
	}
	if err := s.enact(ctx, draft); err != nil || target < 0 {
		return err
	}
	s.Log.Debug("copied a partition", zap.Int("partition", move.Partition), zap.Uint32s("from", was), zap.Uint32s("to", move.Copies))
	_, err := s.send(ctx, toSome(tidyRequest(s.tidiness.setMoving(true)), int(move.Copies[target])))
	return err
}

// checkRoom returns an error unless one server has the memory for a partition of another's.
func (s *Manager) checkRoom(ctx context.Context, from, to int) error {
	found, err := s.sendSlow(ctx, toSome(&pb.ControlRequest{Op: &pb.ControlRequest_Survey{}}, from))
	if err != nil {
		return err
	}
	room := &pb.Room{Bytes: found[from].GetSummary().GetPartitionBytes()}
	_, err = s.sendSlow(ctx, toSome(&pb.ControlRequest{Op: &pb.ControlRequest_Room{Room: room}}, to))
	return err
}

// undoMove abandons a move by installing the old map under a newer version.
func (s *Manager) undoMove(ctx context.Context, from *pb.Map, why error) error {
	if s.halfDone == nil && s.Map() == from {
		if err := s.enact(ctx, placement.Draft(from, s.nextVersion())); err != nil {
			return err
		}
	}
	return why
}
