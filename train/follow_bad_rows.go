package train

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train/internal/dataset"
)

const (
	// fewestJudgedRows is the least that a share of bad rows is taken of, so that a few among a stream's first rows end no job.
	fewestJudgedRows = 200
	// namedBadRows is how many of them a failure names.
	namedBadRows = 5
	// badRowBlocks is about how many blocks the window is kept in, however small the pieces are.
	badRowBlocks = 100
)

// badRowWindow limits the share of bad rows among those that this coordinator has seen last.
type badRowWindow struct {
	Follow
	// blocks are the fewest of the latest that hold RecentRows. rows and bad are their sums.
	blocks    []badRowBlock
	rows, bad int64
}

type badRowBlock struct {
	rows, bad int64
	first     []dataset.RowError
}

// tooManyBadRows marks the job's failure as one after which the next start should go on.
type tooManyBadRows struct{ error }

func (e *tooManyBadRows) Unwrap() error { return e.error }

// add counts a range's rows, and returns a *tooManyBadRows if that passes the limit.
func (w *badRowWindow) add(r streamResult) error {
	if r.Read == 0 {
		return nil
	}
	if len(w.blocks) == 0 || w.blocks[len(w.blocks)-1].rows*badRowBlocks >= int64(w.RecentRows) {
		w.blocks = append(w.blocks, badRowBlock{})
	}
	last := &w.blocks[len(w.blocks)-1]
	last.rows, last.bad = last.rows+r.Read, last.bad+r.Bad
	last.first = append(last.first, r.FirstBad[:min(len(r.FirstBad), namedBadRows-len(last.first))]...)
	w.rows, w.bad = w.rows+r.Read, w.bad+r.Bad
	for w.rows-w.blocks[0].rows >= int64(w.RecentRows) {
		w.rows, w.bad = w.rows-w.blocks[0].rows, w.bad-w.blocks[0].bad
		w.blocks = slices.Delete(w.blocks, 0, 1)
	}
	rows, bad := w.recent()
	if r.Bad == 0 || float64(bad) <= w.MaxBadShare*float64(max(rows, fewestJudgedRows)) {
		return nil
	}
	return &tooManyBadRows{w.failure(rows, bad)}
}

// recent returns the window's counts. The oldest block may reach far beyond it, and then counts in proportion. The newest counts whole.
func (w *badRowWindow) recent() (rows, bad int64) {
	beyond, oldest := w.rows-int64(w.RecentRows), w.blocks[0]
	if beyond <= 0 || len(w.blocks) == 1 {
		return w.rows, w.bad
	}
	return w.rows - beyond, w.bad - oldest.bad*beyond/oldest.rows
}

// failure names the first bad rows of the newest blocks, as older ones may be strays that have nothing to do with it.
func (w *badRowWindow) failure(rows, bad int64) error {
	var named []string
	for _, block := range w.blocks {
		for i := range block.first {
			named = append(named, block.first[i].Error())
		}
	}
	counts := fmt.Sprintf("%d of the last %d rows are bad, and follow.max_bad_share allows %g", bad, rows, w.MaxBadShare)
	return fault.Because(reasonBadRow, codes.InvalidArgument,
		"%s: %s. They are skipped and counted, and the same command goes on after them; raise the share to pass more",
		counts, strings.Join(named[max(len(named)-namedBadRows, 0):], "; "))
}
