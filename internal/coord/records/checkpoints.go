package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

const (
	checkpoints      = "checkpoints"
	checkpointFormat = checkpoints + "/%08d-%010d"
	manifest         = "/manifest"
)

// CheckpointName names a checkpoint of this generation. Names sort by age.
func (f *Folder) CheckpointName(serial uint64) string {
	return fmt.Sprintf(checkpointFormat, f.Generation, serial)
}

// generationOf returns 0 for a name that is no checkpoint's.
func generationOf(checkpoint string) uint64 {
	var generation, serial uint64
	_, err := fmt.Sscanf(checkpoint, checkpointFormat, &generation, &serial)
	if err != nil || checkpoint != fmt.Sprintf(checkpointFormat, generation, serial) {
		return 0
	}
	return generation
}

func (f *Folder) committed(ctx context.Context) ([]string, error) {
	files, err := f.store.List(ctx, checkpoints)
	var names []string
	for _, file := range files {
		if name, ok := strings.CutSuffix(file, manifest); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// Commit makes a checkpoint count, once all its files are written.
func (f *Folder) Commit(ctx context.Context, checkpoint string, m *pb.Manifest) error {
	return write(ctx, f.store, checkpoint+manifest, m)
}

// Manifest reads a checkpoint's manifest. A damaged or missing one gives DataLoss.
func (f *Folder) Manifest(ctx context.Context, checkpoint string) (*pb.Manifest, error) {
	var m pb.Manifest
	err := read(ctx, f.store, checkpoint+manifest, &m)
	if errors.Is(err, fs.ErrNotExist) {
		err = fault.New(codes.DataLoss, "%s is missing", checkpoint+manifest)
	}
	return &m, err
}

// CheckLength returns an error unless a checkpoint's file is there, with at least that many bytes.
func (f *Folder) CheckLength(ctx context.Context, name string, length int64) error {
	file, err := f.store.Open(ctx, name, length-1)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.ReadFull(file, make([]byte, 1)); err != nil {
		return fmt.Errorf("read byte %d of %s: %w", length, name, err)
	}
	return nil
}

// Prune deletes the checkpoints of this generation and earlier ones, whether or not they were committed.
// It spares the checkpoints to keep, and the needed files, on which their deltas build. It does
// nothing once a successor exists, because the successor may have adopted a checkpoint that this generation no longer keeps.
func (f *Folder) Prune(ctx context.Context, keep []string, needed ...string) error {
	if superseded, err := f.Superseded(ctx); superseded || err != nil {
		return err
	}
	files, err := f.store.List(ctx, checkpoints)
	if err != nil {
		return err
	}
	spared := map[string]bool{}
	for _, name := range slices.Concat(keep, needed) {
		spared[name] = true
	}
	var manifests, others []string
	for _, file := range files {
		name := path.Dir(file)
		switch generation := generationOf(name); {
		case generation == 0 || generation > f.Generation || spared[name] || spared[file]:
		case file == name+manifest:
			manifests = append(manifests, file)
		default:
			others = append(others, file)
		}
	}
	// Manifests go first, so a crash leaves nothing that looks whole.
	for _, file := range append(manifests, others...) {
		if err := f.store.Delete(ctx, file); err != nil {
			return err
		}
	}
	return nil
}
