package launch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/fault"
)

const (
	logFolder = "logs"
	// A log that has outgrown this is set aside, in place of the one that was set aside before.
	maxLogBytes    = 16 << 20
	checkLogsEvery = 2 * time.Second
)

func logPath(dir, name string) string { return filepath.Join(localPart(dir), logFolder, name+".log") }

func openLog(dir, name string) (file *os.File, size int64, err error) {
	path := logPath(dir, name)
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

// rotateLogs sets aside the logs that have grown too large while their nodes run.
func (s *supervisor) rotateLogs() {
	if time.Since(s.logsChecked) < checkLogsEvery {
		return
	}
	s.logsChecked = time.Now()
	s.rotateLog("supervisor")
	for _, member := range s.members {
		if member.child != nil && s.rotateLog(member.name) {
			member.child.logStart = 0
		}
	}
}

func (s *supervisor) rotateLog(name string) (rotated bool) {
	path := logPath(s.config.Out, name)
	if info, err := os.Stat(path); err != nil || info.Size() < maxLogBytes {
		return false
	}
	if mediumOf(s.config.Out).holdsLogsAndLock && isFolderLost(s.owned.Verify(context.Background())) {
		return false
	}
	// A log that cannot be set aside is left as it is, and the next look tries again.
	return setAside(path) == nil
}

// setAside copies a log and then empties it, because a node writes to the file that it was started with, whatever its name.
// A line that is written in the instant between the two is lost.
func setAside(path string) error {
	log, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	old, err := os.Create(path + ".old")
	if err != nil {
		return err
	}
	defer old.Close()
	if _, err := io.Copy(old, log); err != nil {
		return err
	}
	return log.Truncate(0)
}

// tailLines is how much of a dead child's log its error quotes.
const tailLines = 12

// describeExit gives the exit status and the last lines of the log.
func (c *child) describeExit() string {
	return fmt.Sprintf("%s ended with %s; its last lines in %s:\n%s", c.member.name, c.cmd.ProcessState, c.logPath, c.lastLines())
}

func (c *child) lastLines() string {
	file, err := os.Open(c.logPath)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	// Errors are ignored, as a part of the log is better than none.
	end, _ := file.Seek(0, io.SeekEnd)
	from := max(c.logStart, end-1<<20)
	text, _ := io.ReadAll(io.NewSectionReader(file, from, end-from))
	lines := strings.Split(string(bytes.TrimSpace(text)), "\n")
	first := max(len(lines)-tailLines, 0)
	// A crash prints its cause before its stacks, so the quote starts there.
	if crash := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	}); crash >= 0 {
		first = min(first, crash)
	}
	var tail []string
	for _, line := range lines[first:min(first+tailLines, len(lines))] {
		tail = append(tail, fmt.Sprintf("  %.400s", line))
	}
	return strings.Join(tail, "\n")
}
