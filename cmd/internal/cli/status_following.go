package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// showFollowing is showProgress for a job that has no end.
func showFollowing(field func(name, value string), s job.Status, now time.Time) {
	f := s.Following
	progress := counted(s.Progress.ExamplesApplied, "example")
	if f.Files > 0 {
		progress += "; " + counted(f.Files, "file") + " taken"
	}
	field("progress", progress)
	// Nothing measures the lag of a job that is not running.
	if s.State == "running" && !s.Stale() {
		field("lag", describeLag(f))
	}
	if len(f.Metrics) > 0 {
		rows := counted(f.MetricRows, "row")
		field("recent", fmt.Sprintf("%s, on the last %s before they were trained on", train.Metrics(f.Metrics), rows))
	}
	field("version", describeVersion(f.Published, now))
	field("deletable", describeDeletable(f))
	for _, o := range f.Offsets {
		places := fmt.Sprintf("trained up to offset %d of %d; checkpoints cover %d", o.Trained, o.End, o.Covered)
		field(fmt.Sprint("partition ", o.Partition), places)
	}
	if f.LateFiles+f.ChangedFiles > 0 {
		field("warning", fmt.Sprintf("%s came too late, and %s changed after being taken",
			counted(f.LateFiles, "file"), console.Count(f.ChangedFiles)))
	}
	field("problems", strings.Join(f.Problems, "\n"))
	if f.SourceError != "" {
		field("warning", "the stream cannot be read: "+f.SourceError)
	}
	if f.PublishError != "" {
		field("warning", "the last version was not published: "+f.PublishError)
	}
}

func describeLag(f *job.Following) string {
	lag := roughly(time.Duration(f.LagSeconds * float64(time.Second)))
	switch {
	case f.LagFiles > 0:
		return fmt.Sprintf("%s, with %s to go", lag, counted(f.LagFiles, "file"))
	case f.LagRecords > 0:
		return fmt.Sprintf("%s, with %s to go", lag, counted(f.LagRecords, "record"))
	case f.LagSeconds > 0:
		return lag.String()
	}
	return "none"
}

func describeVersion(p *job.Published, now time.Time) string {
	if p == nil {
		return "none yet"
	}
	return fmt.Sprintf("%d, cut %s ago after %s", p.Version, roughly(max(now.Sub(p.At), 0)), counted(p.Examples, "example"))
}

func describeDeletable(f *job.Following) string {
	if f.DeletableBefore.IsZero() || len(f.Offsets) > 0 {
		return ""
	}
	// The format drops the fraction of a second, which errs on the safe side.
	return "files last changed before " + f.DeletableBefore.Local().Format(time.DateTime+" MST")
}

// roughly keeps tenths of a second only where they matter.
func roughly(d time.Duration) time.Duration {
	if d < time.Minute {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return console.Count(n) + " " + noun
}
