package steward

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ledger"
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
func Recover(ctx context.Context, config Config) (*Steward, error) {
	s := &Steward{Config: config}
	s.era.Store(s.Folder.Generation << 32)
	// Until this is done, an older coordinator can still change what is read next.
	found, err := s.send(ctx, func(int) *pb.ControlRequest { return &pb.ControlRequest{Op: &pb.ControlRequest_Install{}} })
	if err != nil {
		return nil, err
	}
	adopted, err := s.Folder.Inheritance(ctx)
	if err != nil {
		return nil, err
	}
	s.checkpoints = adopted.Checkpoints
	if s.Origin.Intact, err = s.intact(ctx, found, adopted.Lineage); err != nil {
		return nil, err
	}
	if s.Origin.Intact {
		err = s.takeOver(ctx, found, adopted.State)
	} else {
		// The generation is a lineage that no restore has used.
		adopted.Lineage = s.Folder.Generation
		adopted.State.Values, err = s.rollBack(ctx)
	}
	if err != nil {
		return nil, err
	}
	adopted.Checkpoints = s.checkpoints
	if err := s.Folder.Adopt(ctx, adopted); err != nil {
		return nil, err
	}
	s.state.Store(adopted.State)
	return s, s.readProgress(ctx)
}

// intact reports whether the servers hold every partition once, all from the
// last restore that completed, with no push by hand that the program's state
// does not account for. If so, it notes the partitions' owners.
func (s *Steward) intact(ctx context.Context, found []*pb.ControlReply, lineage uint64) (bool, error) {
	owners, seen := make([]uint32, s.Folder.Job.Partitions), map[uint32]bool{}
	for server, reply := range found {
		if lineage == 0 || reply.Summary.Lineage != lineage {
			return false, nil
		}
		for _, partition := range reply.Summary.Partitions {
			if seen[partition] || int(partition) >= len(owners) {
				return false, nil
			}
			owners[partition], seen[partition] = uint32(server), true
		}
	}
	if len(s.checkpoints) > 0 {
		manifest, err := s.Folder.Manifest(ctx, s.checkpoints[len(s.checkpoints)-1])
		if err == nil {
			s.cleanEra = manifest.Era
		} else if status.Code(err) != codes.DataLoss {
			return false, err
		}
	}
	s.Owners = owners
	return len(seen) == len(owners) && !pushedSince(found, s.cleanEra), nil
}

// takeOver completes whatever the last coordinator had done on only some of the servers.
func (s *Steward) takeOver(ctx context.Context, found []*pb.ControlReply, state *pb.ProgramState) error {
	newest := slices.MaxFunc(found, func(a, b *pb.ControlReply) int {
		return cmp.Or(cmp.Compare(a.Summary.CatalogGeneration, b.Summary.CatalogGeneration), cmp.Compare(a.Summary.CatalogSerial, b.Summary.CatalogSerial))
	})
	if err := s.setCatalog(ctx, cmp.Or(newest.Summary.Catalog, &pb.Catalog{})); err != nil {
		return err
	}
	for _, stream := range progressOf(found) {
		if commit := stream.Commit; commit != nil && !ledger.Ranges(stream.Finished).Has(commit.End-1) {
			if err := s.change(ctx, commitRequest(ledger.StreamOf(stream), commit)); err != nil {
				return err
			}
		}
	}
	return s.finishSave(ctx, state)
}

// rollBack restores the newest checkpoint that is whole, and returns the program's values in it.
func (s *Steward) rollBack(ctx context.Context) ([]*pb.Value, error) {
	s.Owners = make([]uint32, s.Folder.Job.Partitions)
	for partition := range s.Owners {
		s.Owners[partition] = uint32(partition % s.Servers.Count())
	}
	if len(s.checkpoints) == 0 {
		empty := &pb.Manifest{}
		for partition := range s.Owners {
			empty.Sections = append(empty.Sections, &pb.Section{Partition: uint32(partition)})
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

func (s *Steward) restore(ctx context.Context, manifest *pb.Manifest) error {
	s.catalog, s.cleanEra = cmp.Or(manifest.Catalog, &pb.Catalog{}), manifest.Era
	_, err := s.send(ctx, func(server int) *pb.ControlRequest {
		restore := &pb.Restore{Lineage: s.Folder.Generation, Job: s.Folder.Job, Catalog: s.catalog, Folder: s.Location}
		for _, section := range manifest.Sections {
			if int(section.Partition) < len(s.Owners) && int(s.Owners[section.Partition]) == server {
				restore.Sections = append(restore.Sections, section)
			}
		}
		return &pb.ControlRequest{Op: &pb.ControlRequest_Restore{Restore: restore}}
	})
	return err
}

func (s *Steward) survey(ctx context.Context) ([]*pb.ControlReply, error) {
	return s.send(ctx, func(int) *pb.ControlRequest { return &pb.ControlRequest{Op: &pb.ControlRequest_Survey{}} })
}

func (s *Steward) readProgress(ctx context.Context) error {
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
		if len(reply.Summary.Partitions) > 0 {
			ledgers = append(ledgers, reply.Summary.Streams)
		}
	}
	return ledger.Progress(ledgers)
}
