package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/train"
)

// The time between two lines about a stream grows with the job's age, within these limits.
const (
	quickestStreamLine = 2 * time.Second
	slowestStreamLine  = 5 * time.Minute
)

// narrateStream keeps one line up to date on a terminal. Elsewhere it prints that line when the job has moved on, and ever more rarely.
// The last line is always printed.
func narrateStream(out *console.Console) func(train.Stream) {
	type place struct{ examples, version int64 }
	var (
		began, due time.Time
		printed    = place{examples: -1}
	)
	return func(s train.Stream) {
		line, now := describeStream(s), time.Now()
		at := place{examples: s.Examples}
		if s.Published != nil {
			at.version = s.Published.Version
		}
		switch {
		case s.Last:
			out.EndProgress()
		case out.Standing(line), at == printed, now.Before(due):
			return
		}
		if began.IsZero() {
			began = now
		}
		printed, due = at, now.Add(min(max(now.Sub(began)/10, quickestStreamLine), slowestStreamLine))
		out.Line("%s", line)
	}
}

func describeStream(s train.Stream) string {
	parts := []string{counted(s.Examples, "example"), "lag " + describeLag(&s.Following)}
	if s.Published != nil {
		parts = append(parts, fmt.Sprint("version ", s.Published.Version))
	}
	if len(s.Metrics) > 0 {
		parts = append(parts, "recent "+train.Metrics(s.Metrics).Brief())
	}
	return "following: " + strings.Join(parts, "; ")
}
