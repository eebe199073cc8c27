package job

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/setting"
	"github.com/muster/muster/internal/storage"
)

const (
	logFolder = "logs"
	// A log that has outgrown this is set aside when its node next starts.
	maxLogBytes = 16 << 20
)

// makeFolder creates the job's folder, and makes its path absolute for the servers.
func (p *process) makeFolder() (temporary bool, err error) {
	out := p.config.Out
	if storage.Remote(out) {
		if p.config.Out, err = storage.Abs(out); p.config.Role == "" {
			p.log.Info("the job's folder is on S3, so its logs stay on this machine", zap.String("logs", filepath.Join(localPart(p.config.Out), logFolder)))
		}
		return false, err
	}
	if temporary = out == ""; temporary {
		out, err = os.MkdirTemp("", "muster-")
	} else {
		err = os.MkdirAll(out, 0o777)
	}
	if err == nil {
		p.config.Out, err = filepath.Abs(out)
	}
	if err != nil {
		return false, fault.Unwritable(err)
	}
	return temporary, nil
}

func checkFolderName(out string) error {
	if err := storage.Check(out); err != nil {
		return setting.Invalid("--out: %v", err)
	}
	return nil
}

// localPart is where a job's logs and lock are. An object can neither grow nor be locked, so a job on S3 has them in the user's cache.
func localPart(dir string) string {
	if !storage.Remote(dir) {
		return dir
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = filepath.Join(os.TempDir(), fmt.Sprint("cache-", os.Getuid()))
	}
	u := storage.Split(dir)
	sum := sha256.Sum256([]byte(u.String()))
	return filepath.Join(cache, "muster", "s3", fmt.Sprintf("%.64s-%x", u.Bucket, sum[:6]))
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
