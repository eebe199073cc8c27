package train

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/train/internal/feature"
)

// fewestMissedValues is how many values a column must have been expected to bring before it is named for bringing none.
const fewestMissedValues = 1000

// emptyColumns notices the features that a stream has lost, as when a producer renames a key. A record that names its columns
// may leave out any, so no single file or range shows that. The map has, by column, how many of the latest rows had no value.
type emptyColumns map[int]int64

// after returns the counts once a range has been read, and a line for each column that has now been empty for too long.
func (e emptyColumns) after(enc *feature.Encoding, r streamResult) (now emptyColumns, lines []string) {
	rows := r.Read - r.Bad
	if rows == 0 {
		return e, nil
	}
	now = emptyColumns{}
	for _, column := range r.Empty {
		now[column] = e[column] + rows
		if now.lost(enc, column) && !e.lost(enc, column) {
			lines = append(lines, describeLost(enc, column))
		}
	}
	return now, lines
}

func (e emptyColumns) lost(enc *feature.Encoding, column int) bool {
	return float64(e[column])*(1-enc.Columns[column].Baseline.Missing) >= fewestMissedValues
}

// problems has a line for each of the first few columns that are lost.
func (e emptyColumns) problems(enc *feature.Encoding) (lines []string) {
	const shown = 10
	for _, column := range slices.Sorted(maps.Keys(e)) {
		if e.lost(enc, column) && len(lines) < shown {
			lines = append(lines, describeLost(enc, column))
		}
	}
	return lines
}

func describeLost(enc *feature.Encoding, column int) string {
	c := enc.Columns[column]
	return fmt.Sprintf("the column %q has no value in the latest rows, and had one in %.3g%% of the first. The rows count with it missing",
		c.Name, 100*(1-c.Baseline.Missing))
}
