package shard

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// probe checks that this server shares the job's folder with the coordinator. It reads before it writes, so that it
// creates no folder in a place where the job is not.
func (s *Shard) probe(ctx context.Context, probe *pb.Probe) *fault.Error {
	if name := probe.GetWrite(); !strings.HasPrefix(name, storage.Probe) || path.Clean(name) != name {
		return fault.New(codes.InvalidArgument, "%q is not the name of a probe", name)
	}
	ctx, cancel := storage.Briefly(ctx)
	defer cancel()
	store := s.open(probe.Folder)
	file, err := store.Open(ctx, probe.Read, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(codes.FailedPrecondition, "it finds no job there")
	} else if err != nil {
		return probeFailed("read", err)
	}
	defer file.Close()
	if err := storage.Write(ctx, store, probe.Write, []byte(probe.Write)); err != nil {
		return probeFailed("write", err)
	}
	return nil
}

// probeFailed describes a failed probe. It keeps the reason of an outage, which does not mean that the folder is a different one.
func probeFailed(action string, err error) *fault.Error {
	if fault.HasReason(err, fault.FolderLost) {
		return fault.New(codes.FailedPrecondition, "it finds a copy or another job there, so what it writes does not reach the coordinator")
	}
	failure := fault.New(codes.FailedPrecondition, "it cannot %s there (%v)", action, err)
	if fault.HasReason(err, fault.StorageOutage) {
		failure.Reason = fault.StorageOutage
	}
	return failure
}
