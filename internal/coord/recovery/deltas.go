package recovery

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/pb"
)

// After this many checkpoints with deltas, the next is full.
const maxDepth = 16

// Deltas says when a checkpoint holds only what has changed since the last.
type Deltas struct {
	// From is the size in bytes below which every checkpoint is full. The default is 64 MiB.
	From int64
	// Percent is the share of the full size that a partition's delta must stay under. Once
	// the deltas since a full checkpoint reach it together, the next is full. The default is 50.
	Percent uint32
}

func (d Deltas) from() int64     { return cmp.Or(d.From, 64<<20) }
func (d Deltas) percent() uint32 { return cmp.Or(d.Percent, 50) }

// footprint is what a restore of a checkpoint reads. It has no files if the manifest is damaged.
type footprint struct {
	// files gives the least length of each file.
	files                 map[string]int64
	fullBytes, deltaBytes int64
	depth                 uint32
	// groups and feeds are the manifest's.
	groups []*pb.Group
	feeds  []*pb.Stream
}

// standsWithout reports whether f would survive damage to any file of another.
func (f footprint) standsWithout(other footprint) bool {
	for file := range f.files {
		if _, shared := other.files[file]; shared {
			return false
		}
	}
	return len(f.files) > 0
}

func (s *Manager) remember(name string, manifest *pb.Manifest) {
	f := footprint{
		files:  map[string]int64{},
		depth:  manifest.GetDepth(),
		groups: manifest.GetCatalog().GetGroups(),
		feeds:  manifest.GetFeeds(),
	}
	for _, section := range manifest.GetSections() {
		for ; section != nil; section = section.Base {
			f.files[section.File] = max(f.files[section.File], section.Offset+section.Length)
			if section.Base == nil {
				f.fullBytes += section.Length
			} else {
				f.deltaBytes += section.Length
			}
		}
	}
	s.footprints[name] = f
}

// readFootprints reads the footprints of the checkpoints that this generation adopted.
func (s *Manager) readFootprints(ctx context.Context) error {
	for _, name := range s.checkpoints {
		if _, known := s.footprints[name]; known {
			continue
		}
		manifest, err := s.Folder.Manifest(ctx, name)
		if status.Code(err) == codes.DataLoss {
			manifest = nil
		} else if err != nil {
			return err
		}
		s.remember(name, manifest)
	}
	return nil
}

// base returns the checkpoint that the next may be a delta on, or "" if it must be full.
func (s *Manager) base(ctx context.Context) string {
	if len(s.checkpoints) == 0 || s.readFootprints(ctx) != nil {
		return ""
	}
	name := s.checkpoints[len(s.checkpoints)-1]
	f := s.footprints[name]
	if f.fullBytes < s.Deltas.from() || f.depth >= maxDepth || 100*f.deltaBytes >= int64(s.Deltas.percent())*f.fullBytes {
		return ""
	}
	if s.Keep > 1 && s.fallback(s.checkpoints) < 0 {
		return ""
	}
	// A user may have deleted an old checkpoint's folder, not knowing that newer checkpoints build on it.
	for _, file := range slices.Sorted(maps.Keys(f.files)) {
		if err := s.Folder.CheckLength(ctx, file, f.files[file]); err != nil {
			s.Log.Warn("the last checkpoint cannot be built on, so the next is full", zap.Error(err))
			return ""
		}
	}
	return name
}

// fallback returns the place of the latest checkpoint that shares no file with the newest, or -1.
func (s *Manager) fallback(checkpoints []string) int {
	newest := s.footprints[checkpoints[len(checkpoints)-1]]
	for i, name := range slices.Backward(checkpoints) {
		if s.footprints[name].standsWithout(newest) {
			return i
		}
	}
	return -1
}

// worthKeeping returns the last Keep checkpoints. Several are kept in order to survive a damaged
// file, so if they all build on one base, the latest checkpoint that does not is kept too.
func (s *Manager) worthKeeping(checkpoints []string) []string {
	first := max(len(checkpoints)-max(s.Keep, 1), 0)
	if at := s.fallback(checkpoints); s.Keep > 1 && at >= 0 && at < first {
		return slices.Concat(checkpoints[at:at+1], checkpoints[first:])
	}
	return checkpoints[first:]
}
