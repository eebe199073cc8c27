package launch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

const (
	logFolder = "logs"
	// A log that has outgrown this is set aside when its node next starts.
	maxLogBytes = 16 << 20
)

// makeFolder creates the job's folder, and makes its path absolute for the servers.
// The process calls settle with how the job has ended.
func (p *process) makeFolder() (settle func(ending error), err error) {
	out := p.config.Out
	settle = func(error) {}
	if !mediumOf(out).holdsLogsAndLock {
		p.config.Out, err = storage.Abs(out)
		if p.config.Role == "" {
			logs := filepath.Join(localPart(p.config.Out), logFolder)
			p.log.Info("the job's folder is on S3, so its logs stay on this machine", zap.String("logs", logs))
		}
		return settle, err
	}
	if out == "" {
		var temporary tempDir
		temporary, err = makeTempDir(jobPrefix)
		out = temporary.path
		settle = func(ending error) { p.settleTemporary(temporary, ending) }
	} else {
		err = os.MkdirAll(out, 0o777)
	}
	if err == nil {
		p.config.Out, err = filepath.Abs(out)
	}
	if err != nil {
		return nil, fault.Unwritable(err)
	}
	return settle, nil
}

// settleTemporary removes the folder of a job that was given none, unless it holds something that its user would miss.
func (p *process) settleTemporary(dir tempDir, ending error) {
	var held string
	switch {
	case holdsResult(dir.path):
		held = "the result is in"
	case p.hostsServers:
		// A job in one process is a test, whose error says all that there is to know.
	case ending != nil && holdsCheckpoint(dir.path):
		held = "to resume the job, give --out"
	case p.config.exitCode(ending) == exitFailed:
		held = "the job's status and logs are in"
	}
	if held == "" {
		dir.remove()
		return
	}
	dir.release()
	if p.logsJSON() {
		zap.New(p.logTo(os.Stderr, zap.InfoLevel)).Info("the job's temporary folder is kept", zap.String("folder", p.config.Out))
	} else {
		fmt.Fprintf(os.Stderr, "%s: %s %s\n", programName(), held, Printable(p.config.Out, ""))
	}
}

// jobFolder is the folder as a coordinator or a supervisor holds it.
type jobFolder struct {
	owned   records.Owned
	earlier earlierRun
}

// establish makes the folder this job's, or finds the job that it holds. It comes before any other write but the lock's.
func (c Config) establish(ctx context.Context) (jobFolder, error) {
	store := storage.Open(c.Out)
	if err := records.CheckPartitions(ctx, store, c.Cluster.Partitions); err != nil {
		return jobFolder{}, fault.Unwritable(err)
	}
	earlier, err := findEarlierRun(ctx, c.Out)
	if err != nil {
		return jobFolder{}, fault.Unwritable(err)
	}
	held, err := records.Establish(ctx, store, c.newJob())
	if err != nil {
		return jobFolder{}, fault.Unwritable(err)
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

func openLog(dir, name string) (file *os.File, size int64, err error) {
	path := filepath.Join(localPart(dir), logFolder, name+".log")
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, 0, fault.Unwritable(err)
	}
	if info, err := os.Stat(path); err == nil && (info.Size() < maxLogBytes || os.Rename(path, path+".old") != nil) {
		size = info.Size()
	}
	if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
		return nil, 0, fault.Unwritable(err)
	}
	return file, size, nil
}
