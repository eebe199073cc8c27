package launch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/fault"
)

const (
	logFolder = "logs"
	// A log that has outgrown this is set aside when its node next starts.
	maxLogBytes = 16 << 20
)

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
