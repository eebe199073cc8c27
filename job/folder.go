package job

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/fault"
)

const (
	logFolder = "logs"
	// A log that has outgrown this is set aside when its node next starts.
	maxLogBytes = 16 << 20
)

// makeFolder creates the job's folder, and makes its path absolute for the servers.
func (p *process) makeFolder() (temporary bool, err error) {
	out := p.config.Out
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
	if strings.Contains(out, "://") {
		return badConfig("--out: must be a folder of the file system, not %q", out)
	}
	return nil
}

func openLog(dir, name string) (file *os.File, size int64, err error) {
	path := filepath.Join(dir, logFolder, name+".log")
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
