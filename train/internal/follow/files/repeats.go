package files

import (
	"bufio"
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/source"
)

// copyName matches what browsers and file managers call a copy, such as "a (1).csv" and "a copy.csv".
var copyName = regexp.MustCompile(`(?i)( \(\d+\)|[ _-]copy( \d+)?)(\.[^/]*)?$`)

// rowSum is never 0, which stands for no row.
func rowSum(row []byte) checksum { return checksum(0).with(bytes.TrimSpace(row)) | 1 }

func sameFolderColumns(a, b string) bool { return slices.Equal(find.KeysOf(a), find.KeysOf(b)) }

// twin returns the path of the file that a new entry is a copy of. Equal bytes alone do not show that, as other events may read the same.
func (d *draft) twin(e entry) (path string, found bool) {
	if e.State != whole || e.Taken == 0 || !copyName.MatchString(e.Path) {
		return "", false
	}
	same := func(other entry) bool {
		return other.Sum == e.Sum && other.Taken == e.Taken && sameFolderColumns(other.Path, e.Path)
	}
	other := d.before.entries[d.before.bySum[e.Sum]]
	if i := slices.IndexFunc(d.Put, same); i >= 0 {
		other = d.Put[i]
	}
	// An entry that was set aside has a number after its path.
	path, _, _ = strings.Cut(other.Path, "\x00")
	return path, same(other)
}

// lacksKnownRows reports whether a file surely has neither the first nor the last row that was taken under its name.
// One that was sorted, cut or mended would have one of them.
func (t *taking) lacksKnownRows(ctx context.Context) bool {
	layout := t.found.Layout
	if !layout.Textual() {
		return false
	}
	in, err := source.OpenBytes(ctx, t.found, layout.Start, 0)
	if err != nil {
		return false
	}
	defer in.Close()
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, source.MaxRecord)
	for lines.Scan() {
		for row := range bytes.SplitSeq(lines.Bytes(), []byte{layout.Newline}) {
			if sum := rowSum(row); sum == t.was.Lead || uint32(sum) == t.was.Tail {
				return false
			}
		}
	}
	return lines.Err() == nil
}
