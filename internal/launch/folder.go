package launch

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// makeFolder creates the job's folder, and makes its path absolute for the servers.
// The caller passes the error that ended the job to cleanUp, which may remove a temporary folder.
func (p *process) makeFolder() (cleanUp func(ending error), err error) {
	out := p.config.Out
	cleanUp = func(error) {}
	if !mediumOf(out).holdsLogsAndLock {
		p.config.Out, err = storage.Abs(out)
		if p.config.Role == "" {
			logs := filepath.Join(localPart(p.config.Out), logFolder)
			p.log.Info("the job's folder is on S3, so its logs stay on this machine", zap.String("logs", logs))
		}
		return cleanUp, err
	}
	if out == "" {
		var temporary tempDir
		temporary, err = makeTempDir(jobPrefix)
		out = temporary.path
		cleanUp = func(ending error) { p.cleanUpTemporary(temporary, ending) }
	} else {
		err = os.MkdirAll(out, 0o777)
	}
	if err == nil {
		p.config.Out, err = filepath.Abs(out)
	}
	if err != nil {
		return nil, fault.Unwritable(err)
	}
	return cleanUp, nil
}

// jobFolder is the folder as a coordinator or a supervisor holds it.
type jobFolder struct {
	owned   records.Owned
	earlier earlierRun
}

// establish makes the folder this job's, or finds the job that it holds. Only the lock may be written before it.
func (c Config) establish(ctx context.Context) (jobFolder, error) {
	earlier, err := findEarlierRun(ctx, c.Out)
	if err != nil {
		return jobFolder{}, fault.Unwritable(err)
	}
	held, err := records.Establish(ctx, storage.Open(c.Out), c.newJob())
	if err != nil {
		return jobFolder{}, fault.Unwritable(err)
	}
	if stated := c.Cluster.Partitions; stated != 0 && stated != int(held.Partitions) {
		return jobFolder{}, fault.Because(fault.Incompatible, codes.FailedPrecondition,
			"the folder holds a job whose cluster.partitions is %d, not %d: resume with that number or none, or use another folder",
			held.Partitions, stated)
	}
	return jobFolder{owned: records.Own(c.Out, records.Proof{Job: held.Id}), earlier: earlier}, nil
}

func (c Config) newJob() *pb.Job {
	return &pb.Job{Id: rand.Uint64() | 1, Seed: c.Seed, Partitions: uint32(c.Cluster.partitions())}
}

func isFolderLost(err error) bool { return fault.HasReason(err, fault.FolderLost) }

func checkFolderName(out string) error {
	if err := storage.Check(out); err != nil {
		return setting.Invalid("--out: %v", err)
	}
	return nil
}
