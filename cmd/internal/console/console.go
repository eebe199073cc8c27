package console

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/muster/muster/internal/launch"
)

const (
	eraseLine = "\x1b[K"
	// plainEvery is the most time between lines where there is no terminal.
	plainEvery = 5 * time.Second
)

// Console is an output that may be a terminal. It is safe for concurrent use.
// It ignores errors of writing: a job goes on when no one reads. A [Watched] output keeps them.
type Console struct {
	out io.Writer
	// width is nil unless out is a terminal.
	width func() int

	mu   sync.Mutex
	bar  string
	last time.Time
}

// New returns a console that writes to out.
func New(out io.Writer) *Console {
	c := &Console{out: out, last: time.Now()}
	if IsTerminal(out) && os.Getenv("TERM") != "dumb" {
		c.width = func() int {
			if width, _, err := term.GetSize(int(fileBehind(out).Fd())); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	return c
}

// IsTerminal reports whether out is a terminal.
func IsTerminal(out io.Writer) bool {
	file := fileBehind(out)
	return file != nil && term.IsTerminal(int(file.Fd()))
}

// Line prints one line, above the bar if there is one.
func (c *Console) Line(format string, args ...any) {
	c.write(Clean(fmt.Sprintf(format, args...)) + "\n")
}

// Block prints text that has lines of its own, each with a prefix.
func (c *Console) Block(prefix, text string) {
	for line := range strings.Lines(text) {
		c.Line("%s%s", prefix, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
}

// Table prints rows with their columns aligned.
func (c *Console) Table(prefix string, rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(columns, Clean(cell)+"\t")
		}
		_, _ = io.WriteString(columns, "\n")
	}
	_ = columns.Flush()
	for line := range strings.Lines(text.String()) {
		c.write(prefix + strings.TrimRight(line, " \n") + "\n")
	}
}

// Progress shows a bar on a terminal. Elsewhere it prints a line, if none has been printed for a while.
func (c *Console) Progress(label string, done, total int64) {
	share := min(max(float64(done)/float64(max(total, 1)), 0), 1)
	numbers := fmt.Sprintf("%3.0f%%  %s of %s examples", 100*share, Count(done), Count(total))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.width == nil {
		if time.Since(c.last) >= plainEvery {
			c.last = time.Now()
			fmt.Fprintf(c.out, "%s: %s\n", label, strings.TrimSpace(numbers))
		}
		return
	}
	const cells = 24
	full := int(share * cells)
	bar := fmt.Sprintf("%s [%s%s] %s", label, strings.Repeat("#", full), strings.Repeat("-", cells-full), numbers)
	c.draw(bar)
}

// Standing shows how things stand in place of the bar, and reports whether there is a terminal to show it on.
func (c *Console) Standing(line string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.width != nil {
		c.draw(Clean(line))
	}
	return c.width != nil
}

func (c *Console) draw(bar string) {
	// A bar that wrapped could not be drawn over. The cursor goes back, so that a warning replaces it.
	c.bar = bar[:min(len(bar), c.width()-1)] + eraseLine + "\r"
	_, _ = io.WriteString(c.out, c.bar)
}

// EndProgress takes the bar away.
func (c *Console) EndProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != "" {
		_, _ = io.WriteString(c.out, eraseLine)
		c.bar = ""
	}
}

func (c *Console) write(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = time.Now()
	if c.width != nil {
		// The line is erased even with no bar, as a coordinator that was killed may have left its own.
		line = eraseLine + line + c.bar
	}
	_, _ = io.WriteString(c.out, line)
}

// Clean spells out control characters, as \x1b or \n, and those that turn text around.
func Clean(text string) string { return launch.Printable(text, "") }

// Count writes a number with commas between its thousands.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
