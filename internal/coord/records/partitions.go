package records

import (
	"context"
	"errors"
	"io/fs"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// CheckPartitions refuses a stated number of partitions that the folder's job does not have. 0 states none.
func CheckPartitions(ctx context.Context, store storage.Store, stated int) error {
	if stated == 0 {
		return nil
	}
	var job pb.Job
	switch err := read(ctx, store, JobRecord, &job); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case int(job.Partitions) != stated:
		return fault.Because(fault.Incompatible, codes.FailedPrecondition,
			"the folder holds a job whose cluster.partitions is %d, not %d: resume with that number or none, or use another folder",
			job.Partitions, stated)
	}
	return nil
}
