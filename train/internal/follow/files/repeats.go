package files

import (
	"bufio"
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/source"
)

// fewestTwinRows is the least number of rows that two files are not thought to share by chance.
const fewestTwinRows = 32

// rowSum is never 0, which stands for no row.
func rowSum(row []byte) checksum { return checksum(0).with(bytes.TrimSpace(row)) | 1 }

func sameFolderColumns(a, b string) bool { return slices.Equal(find.KeysOf(a), find.KeysOf(b)) }

// twin returns the path of another file that has given the very rows of a new entry.
func (d *draft) twin(e entry) (path string, found bool) {
	rows := e.Lines
	if rows == 0 {
		// Parquet has no lines.
		rows = e.Taken
	}
	if e.State != whole || rows < fewestTwinRows {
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
