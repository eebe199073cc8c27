package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/pb"
)

// ErrPushedByHand is why a checkpoint that the program did not ask for is skipped.
var ErrPushedByHand = errors.New("closures scheduled by hand have pushed since the program's last checkpoint")

// Checkpoint copies every partition while passes go on, commits a manifest, and returns its name.
//
// The program vouches for a checkpoint by asking for it: then the caller must
// keep closures scheduled by hand from running until it returns. Any other checkpoint is
// skipped if such closures have pushed, as nothing would say which to rerun.
func (s *Manager) Checkpoint(ctx context.Context, vouched bool) (name string, err error) {
	err = s.exclusively(ctx, func(ctx context.Context) error {
		name = s.Folder.CheckpointName(s.serial + 1)
		era := s.cleanEra
		if vouched {
			era = s.era.Add(1) - 1
		}
		manifest, err := s.cut(ctx, name, era)
		if err != nil {
			s.prune(ctx)
			return err
		}
		s.remember(name, manifest)
		if err := s.Folder.Commit(ctx, name, manifest); err != nil {
			if _, missing := s.Folder.Manifest(ctx, name); status.Code(missing) != codes.DataLoss {
				s.doubtful = append(s.doubtful[max(len(s.doubtful)-1, 0):], name)
			}
			s.prune(ctx)
			return err
		}
		s.cleanEra, s.doubtful = era, nil
		s.checkpoints = s.worthKeeping(append(s.checkpoints, name))
		s.prune(ctx)
		return nil
	})
	return name, err
}

func (s *Manager) cut(ctx context.Context, name string, era uint64) (*pb.Manifest, error) {
	// Asking first saves writing what would be thrown away.
	before, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	if pushedSince(before, era) {
		return nil, ErrPushedByHand
	}
	base := s.base(ctx)
	replies, err := s.sendSlow(ctx, func(server int) *pb.ControlRequest {
		file := fmt.Sprintf("%s/server-%d", name, server)
		snapshot := &pb.Snapshot{Folder: s.Location, File: file, Base: base, Percent: s.Deltas.percent()}
		return &pb.ControlRequest{Op: &pb.ControlRequest_Snapshot{Snapshot: snapshot}}
	})
	if err != nil {
		return nil, err
	}
	if pushedSince(replies, era) {
		return nil, ErrPushedByHand
	}
	manifest := &pb.Manifest{Catalog: s.catalog, Values: s.state.Load().Values, Era: era, Feeds: s.feedsIn(before)}
	for _, reply := range replies {
		manifest.Sections = append(manifest.Sections, reply.Sections...)
	}
	if slices.ContainsFunc(manifest.Sections, func(section *pb.Section) bool { return section.Base != nil }) {
		manifest.Depth = s.footprints[base].depth + 1
	}
	return manifest, nil
}

// pushedSince reports whether a closure scheduled by hand has pushed after an era.
func pushedSince(replies []*pb.ControlReply, era uint64) bool {
	return slices.ContainsFunc(replies, func(reply *pb.ControlReply) bool { return reply.Era > era })
}

// prune deletes the checkpoints that are not kept, and reports whether it could.
func (s *Manager) prune(ctx context.Context) (pruned bool) {
	keep := slices.Concat(s.checkpoints, s.doubtful)
	maps.DeleteFunc(s.footprints, func(name string, _ footprint) bool { return !slices.Contains(keep, name) })
	err := s.readFootprints(ctx)
	if err == nil {
		var needed []string
		for _, footprint := range s.footprints {
			needed = slices.AppendSeq(needed, maps.Keys(footprint.files))
		}
		err = s.Folder.Prune(ctx, keep, needed...)
	}
	if err == nil {
		err = s.coverFeeds(ctx)
	}
	if err != nil {
		s.Log.Warn("old checkpoints could not be removed", zap.Error(err))
	}
	return err == nil
}
