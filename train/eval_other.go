package train

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// matchedHead is the head of another model that predicts what one of this model's does.
type matchedHead struct {
	feature.Head
	index int
	// classes has the other model's number for each of this model's classes.
	classes []int
}

// matchHeads finds each of a model's labels in another model, which may have more.
func matchHeads(this, other *Predictor) ([]matchedHead, error) {
	ours, theirs := this.description.Encoding, other.description.Encoding
	refuse := func(format string, args ...any) error {
		return setting.Invalid("%s and %s predict different things: %s", this.dir, other.dir, fmt.Sprintf(format, args...))
	}
	// Where a label has no name, its values tell: they are compared row by row.
	unnamed := (ours.Unnamed || theirs.Unnamed) && len(ours.Heads()) == 1 && len(theirs.Heads()) == 1
	var matches []matchedHead
	for _, head := range ours.Heads() {
		label := source.Show(head.Name)
		i := findHead(theirs.Heads(), head.Name)
		if unnamed {
			i = 0
		}
		if i < 0 {
			return nil, refuse("the second does not have the label %s", label)
		}
		match := matchedHead{Head: theirs.Heads()[i], index: i}
		if match.Task != head.Task {
			return nil, refuse("their tasks for %s are %s and %s", label, head.Task, match.Task)
		}
		var same bool
		if match.classes, same = head.MatchClasses(match.Head); !same && head.Task == feature.Binary {
			return nil, refuse("they tell %q from %q, and %q from %q", head.Classes[1], head.Classes[0], match.Classes[1], match.Classes[0])
		} else if !same {
			return nil, refuse("%s does not have the same classes in both", label)
		}
		matches = append(matches, match)
	}
	return matches, nil
}

// follower scores the same files with another model, in step with the first. Each model reads the files by its own rules.
type follower struct {
	model   *Predictor
	matches []matchedHead

	// next and stop control the other model's stream, which is at the given row of batch.
	next   func() (*dataset.Batch, []float32, bool)
	stop   func()
	batch  *dataset.Batch
	scores []float32
	row    int
	// rows counts those that the other model has scored.
	rows int64
	// read and err are set once the stream has ended.
	read *streamed
	err  error
}

var errUnfollowed = errors.New("no more rows are wanted")

// follow returns a follower, which must be stopped.
func (p *Predictor) follow(ctx context.Context, other *Predictor, in Input) (*follower, error) {
	matches, err := matchHeads(p, other)
	if err != nil {
		return nil, err
	}
	f := &follower{model: other, matches: matches}
	// The labels have been matched, and the rows have the first model's weights and groups.
	in.Options.Labels, in.Options.Label, in.Options.Weight, in.Options.Group = nil, "", "", ""
	in.Options.Task, in.Options.Positive = "", ""
	if note := in.Note; note != nil {
		in.Note = func(line string) { note(other.dir + ": " + line) }
	}
	f.next, f.stop = iter.Pull2(func(yield func(*dataset.Batch, []float32) bool) {
		f.read, f.err = other.stream(ctx, in, dataset.StreamOptions{Labels: true}, func(batch *dataset.Batch, scores []float32) error {
			if !yield(batch, scores) {
				return errUnfollowed
			}
			return nil
		})
		if f.err != nil {
			f.err = fmt.Errorf("with the model %s: %w", other.dir, f.err)
		}
	})
	return f, nil
}

// seek moves to the row with a number, and reports whether the other model has it. If not, that model skipped it as a bad row.
func (f *follower) seek(number int64) bool {
	for {
		for ; f.batch != nil && f.row < f.batch.Rows.Len(); f.row++ {
			if f.batch.Numbers[f.row] >= number {
				return f.batch.Numbers[f.row] == number
			}
		}
		var more bool
		if f.batch, f.scores, more = f.next(); !more {
			return false
		}
		f.row = 0
		f.rows += int64(f.batch.Rows.Len())
	}
}

// score fills out with the other model's scores for row i of the first model's batch, in the first model's order of labels and classes.
// It reports false for a row that the other model skipped.
func (f *follower) score(batch *dataset.Batch, i int, out []float32) (bool, error) {
	if !f.seek(batch.Numbers[i]) {
		return false, f.err
	}
	row := f.scores[f.row*len(f.scores)/f.batch.Rows.Len():]
	for h, match := range f.matches {
		ours, theirs := batch.Rows.Label(i, h), f.batch.Rows.Label(f.row, match.index)
		if match.Task == feature.Multiclass && !feature.Missing(ours) {
			ours = float32(match.classes[int(ours)])
		}
		if ours != theirs && (!feature.Missing(ours) || !feature.Missing(theirs)) {
			return false, setting.Invalid("the models predict different things: %s reads another label in row %d",
				f.model.dir, batch.Numbers[i]+1)
		}
		scores := match.Scores(row)
		if match.Task == feature.Multiclass {
			for class, theirClass := range match.classes {
				out[class] = scores[theirClass]
			}
		} else {
			out[0] = scores[0]
		}
		out = out[len(scores):]
	}
	return true, nil
}

// finish reads to the end, and checks that the other model found as many rows as the first, counting the bad ones.
func (f *follower) finish(rows int64) error {
	f.seek(math.MaxInt64)
	if f.err == nil && f.rows+f.read.badRows != rows {
		return setting.Invalid("the models read the files differently: %s finds %d rows, not %d; state data.header",
			f.model.dir, f.rows+f.read.badRows, rows)
	}
	return f.err
}
