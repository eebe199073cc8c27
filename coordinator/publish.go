package coordinator

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/coord/publish"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/ps"
)

// Publication says what [Coordinator.Publish] publishes, and how often.
type Publication struct {
	// Variables are numbered in the versions' files by their places here.
	Variables []PublishedVariable
	// Files say what the weights mean. Each version lists them.
	Files []PublishedFile
	// Examples is read before each version is cut. While it is 0 nothing is published, unless Warm says that the weights are trained.
	Examples ps.Counter
	Warm     bool
	// Pace returns the time between versions, and how long one stays in the folder once it is superseded.
	// It is asked often, from any goroutine.
	Pace func() (every, keep time.Duration)
	// Report, if set, gets each version and each change of the failure, which is nil while publishing works. Its calls come one at
	// a time. The version's Number is 0 until this run has published one.
	Report func(latest Version, failure error)
}

// PublishedVariable is a table or a dense variable. One of the two is set.
type PublishedVariable struct {
	Table *ps.Table
	Dense *ps.Dense
	// Constant says that a dense variable no longer changes, so that only the full copies need hold it.
	Constant bool
}

// PublishedFile is a file in the folder of versions. Its Name is model-HASH.json or values-HASH.safetensors,
// where HASH is 32 hexadecimal digits that follow from the Content.
type PublishedFile struct {
	Name    string
	Content []byte
}

// Version is one published state of the weights.
type Version struct {
	// Number rises for the life of the job's folder, through rollbacks too.
	Number int64
	// At is when it was cut, and Examples is what the counter held just before. While a feed runs some pieces it is one less,
	// as their last push may be in the version only in part.
	At       time.Time
	Examples int64
}

// Publish writes versions of some variables' weights to the subfolder "versions" of the job's folder, as docs/model-format.md specifies.
// The servers write only the rows that have changed or been evicted, and now and then a full copy, while closures go on pushing.
// No version is written if nothing has changed, and none that has a weight which is not finite. Old ones are removed.
//
// A failure, such as a full disk, is reported and tried again. Publish returns when the job cannot go on, or else with the error of
// ctx once that has ended and a last version has been tried. A program can call it once, on a goroutine that it waits for.
func (c *Coordinator) Publish(ctx context.Context, p Publication) error {
	if p.Pace == nil || len(p.Variables) == 0 || p.Examples == (ps.Counter{}) {
		return fault.New(codes.InvalidArgument, "a publication needs its Variables, Examples and Pace")
	}
	inner := coord.Publication{Pace: p.pace, Examples: p.examples, Report: p.report}
	for i, v := range p.Variables {
		var handle variable.Handle
		switch {
		case v.Table != nil && v.Dense == nil && !v.Constant:
			handle = variable.Handle(*v.Table)
		case v.Dense != nil && v.Table == nil:
			handle = variable.Handle(*v.Dense)
		default:
			return fault.New(codes.InvalidArgument, "published variable %d must be a table, or a dense variable that may be constant", i)
		}
		if handle.IsSaved() {
			return fault.New(codes.InvalidArgument, "the saved twin of %q cannot be published", handle.Name())
		}
		inner.Variables = append(inner.Variables, handle.ID())
		if v.Constant {
			inner.Constant = append(inner.Constant, handle.ID())
		}
	}
	for _, file := range p.Files {
		if !jobdir.Written(versions.File{Name: file.Name}.Path()) {
			return fault.New(codes.InvalidArgument, "a published file cannot have the name %.80q", file.Name)
		}
		inner.Attached = append(inner.Attached, publish.Attachment(file))
	}
	return c.group().Publish(ctx, inner)
}

func (p Publication) pace() (every, keep time.Duration) {
	const shortest = 10 * time.Millisecond
	every, keep = p.Pace()
	return max(every, shortest), keep
}

func (p Publication) examples(ctx context.Context) (count int64, ready bool, err error) {
	count, err = p.Examples.Value(ctx)
	return count, count > 0 || p.Warm, err
}

func (p Publication) report(m *versions.Manifest, failure error) {
	var latest Version
	if m != nil {
		latest = Version{Number: m.Number, At: m.At, Examples: m.Examples}
	}
	if p.Report != nil {
		p.Report(latest, failure)
	}
}
