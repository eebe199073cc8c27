package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/job"
)

// followSample is the size of all that could grow, at a moment when the job has caught up.
type followSample struct {
	Seconds  figure `json:"s"`
	Files    int64  `json:"files"`
	Examples int64  `json:"examples"`
	// Killed is the role that was killed since the last sample.
	Killed string `json:"killed,omitempty"`
	// Ledger is the largest partition's, in the newest checkpoint.
	Ledger int `json:"ledger_bytes"`
	// KiB and Count are by the folder at the top of the job's.
	KiB   map[string]int64 `json:"kib"`
	Count map[string]int   `json:"file_count"`
	// Resident is that of each role's largest process.
	Resident map[string]figure `json:"resident_mib"`
}

func measureFolder(ctx context.Context, out string, s job.Status) (followSample, error) {
	m := followSample{
		Files: s.Following.Files, Examples: s.Progress.ExamplesApplied,
		KiB: map[string]int64{}, Count: map[string]int{}, Resident: map[string]figure{},
	}
	for _, node := range s.Nodes {
		m.Resident[node.Role] = max(m.Resident[node.Role], figure(meter.MemoryOf(node.PID).Resident))
	}
	err := fs.WalkDir(os.DirFS(out), ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, nested := strings.Cut(name, "/")
		// The job deletes files meanwhile, and those do not count.
		if err == nil && nested && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				m.KiB[top] += info.Size()
				m.Count[top]++
			}
		}
		return nil
	})
	for top := range m.KiB {
		m.KiB[top] >>= 10
	}
	if err != nil {
		return m, err
	}
	m.Ledger, err = ledgerBytes(ctx, out)
	if errors.Is(err, fs.ErrNotExist) || status.Code(err) == codes.DataLoss {
		// The checkpoint was deleted as it was read, so there is a newer one.
		m.Ledger, err = ledgerBytes(ctx, out)
	}
	return m, err
}

// ledgerBytes returns 0 if there is no checkpoint yet.
func ledgerBytes(ctx context.Context, out string) (largest int, err error) {
	store := storage.Open(out)
	folder := records.Peek(store)
	name, err := folder.Newest(ctx)
	if name == "" {
		return 0, err
	}
	manifest, err := folder.Manifest(ctx, name)
	if err != nil {
		return 0, err
	}
	for _, section := range manifest.Sections {
		data, err := os.ReadFile(filepath.Join(out, section.File))
		if err != nil {
			return 0, err
		}
		// A section starts with the length of its head.
		data = data[section.Offset:]
		var head pb.PartitionHead
		if err := proto.Unmarshal(data[4:][:binary.LittleEndian.Uint32(data)], &head); err != nil {
			return 0, err
		}
		largest = max(largest, proto.Size(&pb.PartitionHead{Streams: head.Streams}))
	}
	return largest, nil
}
