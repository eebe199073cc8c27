package recovery

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
)

// Origin says what a generation started from.
type Origin struct {
	// Intact is set when the servers still had everything, and nothing was rolled back.
	Intact bool
	// Checkpoint is the one restored. With neither, the job started from its seed.
	Checkpoint string
	// Damage describes the checkpoints that had to be passed over.
	Damage []string
}

// Recover fences earlier generations and brings the servers to a state that
// the job can go on from: their own if it is intact, or else the newest good
// checkpoint's, or else the seed's.
func Recover(ctx context.Context, config Config) (*Manager, error) {
	s := &Manager{Config: config, footprints: map[string]footprint{}}
	s.era.Store(s.Folder.Generation << 32)
	roster := s.Servers.Roster()
	dealt := placement.Initial(roster, int(s.Folder.Job.Partitions), max(s.Replicas, 1), s.nextVersion())
	s.placed.Store(dealt)
	// Until this is done, an older coordinator can still change what is read next.
	found, err := s.send(ctx, toAll(&pb.ControlRequest{Op: &pb.ControlRequest_Install{Install: &pb.Install{Folder: s.Location}}}))
	if err != nil {
		return nil, err
	}
	left, err := s.Folder.Inheritance(ctx)
	if err != nil {
		return nil, err
	}
	s.checkpoints, s.lineage = left.Checkpoints, left.Lineage
	if m := s.survivors(left.Map, roster, found); m != nil {
		if s.Origin.Intact, err = s.tryTakeOver(ctx, m, left); err != nil {
			return nil, err
		}
	}
	if !s.Origin.Intact {
		// A lineage names a restore. No earlier restore has used this generation's number.
		s.lineage, s.adopted = s.Folder.Generation, false
		s.placed.Store(placement.Initial(roster, len(dealt.Partitions), max(s.Replicas, 1), s.nextVersion()))
		if left.State.Values, err = s.rollBack(ctx); err != nil {
			return nil, err
		}
	}
	if err := s.adopt(ctx, left.State); err != nil {
		return nil, err
	}
	if err := s.Folder.ForgetGenerations(ctx); err != nil {
		s.Log.Warn("the records of old generations could not be removed", zap.Error(err))
	}
	s.installed.Store(s.Map())
	s.state.Store(left.State)
	return s, s.readProgress(ctx)
}

func (s *Manager) adopt(ctx context.Context, state *pb.ProgramState) error {
	s.adopted = true
	return s.Folder.Adopt(ctx, &pb.Adoption{Lineage: s.lineage, Checkpoints: s.checkpoints, State: state, Map: s.Map()})
}

// survivors returns the stored map with only the servers that are here and still
// hold the last restore that completed, or nil unless those have every partition.
func (s *Manager) survivors(stored *pb.Map, roster []placement.Server, found []*pb.ControlReply) *pb.Map {
	if stored == nil {
		return nil
	}
	places := make([]int, len(stored.Servers))
	for was, server := range stored.Servers {
		places[was] = slices.IndexFunc(roster, func(here placement.Server) bool { return here.ID == server.Id })
		if places[was] >= 0 && found[places[was]].Summary.GetLineage() != s.lineage {
			places[was] = -1
		}
	}
	for number, partition := range stored.Partitions {
		for _, was := range partition.Copies {
			if place := places[was]; place >= 0 && !slices.Contains(found[place].Summary.GetPartitions(), uint32(number)) {
				places[was] = -1
			}
		}
	}
	return placement.Inherit(stored, places, roster, s.nextVersion())
}

// tryTakeOver goes on from the servers, unless they hold a push by hand that the program's state does not account for.
func (s *Manager) tryTakeOver(ctx context.Context, m *pb.Map, left *pb.Adoption) (bool, error) {
	if len(s.checkpoints) > 0 {
		manifest, err := s.Folder.Manifest(ctx, s.checkpoints[len(s.checkpoints)-1])
		if err == nil {
			s.cleanEra = manifest.Era
		} else if status.Code(err) != codes.DataLoss {
			return false, err
		}
	}
	s.placed.Store(m)
	if err := s.adopt(ctx, left.State); err != nil {
		return false, err
	}
	// Until they have this map, a server that it leaves out can still forward to them.
	if err := s.install(ctx, m); err != nil {
		return false, err
	}
	found, err := s.survey(ctx)
	if err != nil || pushedSince(found, s.cleanEra) {
		return false, err
	}
	return true, s.takeOver(ctx, found, left.State)
}

// takeOver completes whatever the last coordinator had done on only some of the servers.
func (s *Manager) takeOver(ctx context.Context, found []*pb.ControlReply, state *pb.ProgramState) error {
	newest := slices.MaxFunc(found, func(a, b *pb.ControlReply) int {
		return cmp.Or(
			cmp.Compare(a.Summary.GetCatalogGeneration(), b.Summary.GetCatalogGeneration()),
			cmp.Compare(a.Summary.GetCatalogSerial(), b.Summary.GetCatalogSerial()),
		)
	})
	if err := s.setCatalog(ctx, cmp.Or(newest.Summary.GetCatalog(), &pb.Catalog{})); err != nil {
		return err
	}
	for _, stream := range progressOf(found) {
		if commit := stream.Commit; commit != nil && !ledger.Ranges(stream.Finished).Has(commit.End-1) {
			// A group that had to be dropped starts afresh when the program opens it.
			err := s.changeGroup(ctx, stream.Group, commitRequest(ledger.StreamOf(stream), commit))
			if err != nil && !s.dropped(err) {
				return err
			}
		}
	}
	return s.finishSave(ctx, state)
}

// rollBack restores the newest checkpoint that is whole, and returns the program's values in it.
func (s *Manager) rollBack(ctx context.Context) ([]*pb.Value, error) {
	if len(s.checkpoints) == 0 {
		empty := &pb.Manifest{}
		for partition := range s.Folder.Job.Partitions {
			empty.Sections = append(empty.Sections, &pb.Section{Partition: partition})
		}
		return nil, s.restore(ctx, empty)
	}
	for ; len(s.checkpoints) > 0; s.checkpoints = s.checkpoints[:len(s.checkpoints)-1] {
		name := s.checkpoints[len(s.checkpoints)-1]
		manifest, err := s.Folder.Manifest(ctx, name)
		if err == nil {
			err = s.restore(ctx, manifest)
		}
		if status.Code(err) != codes.DataLoss {
			s.Origin.Checkpoint = name
			return manifest.Values, err
		}
		s.Log.Warn("a checkpoint is damaged", zap.String("checkpoint", name), zap.Error(err))
		s.Origin.Damage = append(s.Origin.Damage, fault.From(err, fault.Node{}).Message)
	}
	return nil, fault.Because(fault.CheckpointsDamaged, codes.DataLoss,
		"every checkpoint is damaged (%s): put back a good copy, or use another folder to start again", strings.Join(s.Origin.Damage, "; "))
}

func (s *Manager) restore(ctx context.Context, manifest *pb.Manifest) error {
	s.catalog, s.cleanEra = cmp.Or(manifest.Catalog, &pb.Catalog{}), manifest.Era
	m := s.Map()
	_, err := s.send(ctx, func(server int) *pb.ControlRequest {
		restore := &pb.Restore{Lineage: s.lineage, Job: s.Folder.Job, Catalog: s.catalog, Folder: s.Location, Map: m}
		for _, section := range manifest.Sections {
			if int(section.Partition) < len(m.Partitions) && slices.Contains(m.Partitions[section.Partition].Copies, uint32(server)) {
				restore.Sections = append(restore.Sections, section)
			}
		}
		return &pb.ControlRequest{Op: &pb.ControlRequest_Restore{Restore: restore}}
	})
	return err
}

func (s *Manager) survey(ctx context.Context) ([]*pb.ControlReply, error) {
	return s.send(ctx, toAll(&pb.ControlRequest{Op: &pb.ControlRequest_Survey{}}))
}

func (s *Manager) readProgress(ctx context.Context) error {
	replies, err := s.survey(ctx)
	if err != nil {
		return err
	}
	s.progress = map[ledger.Stream]*pb.Stream{}
	for _, stream := range progressOf(replies) {
		s.progress[ledger.StreamOf(stream)] = stream
	}
	return nil
}

func progressOf(replies []*pb.ControlReply) []*pb.Stream {
	var ledgers [][]*pb.Stream
	for _, reply := range replies {
		if len(reply.Summary.GetPartitions()) > 0 {
			ledgers = append(ledgers, reply.Summary.Streams)
		}
	}
	return ledger.Progress(ledgers)
}
