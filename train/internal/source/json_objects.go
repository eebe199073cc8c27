package source

import (
	"errors"
	"fmt"
	"strings"
)

// maxPoints bounds the points in all the names of some objects' columns. Each point takes time to tell a map from a struct, and a few
// bytes add a name that has all those of the objects around it.
const maxPoints = 1 << 18

// JSONObjects reads objects as the lines of a JSON Lines file, though they may have line breaks within them. It calls visit with each one's
// record. It refuses objects that would make more than maxCells cells, as each has a cell for every key that any has.
func JSONObjects(objects [][]byte, expected []string, maxCells int, visit func(*Layout, *Record)) error {
	layout := &Layout{Format: JSONL}
	var walker jsonWalker
	keys := jsonKeys{index: map[string]int{}}
	for i, object := range objects {
		if len(object) == 0 || object[0] != '{' {
			return fmt.Errorf("row %d is not a JSON object", i+1)
		}
		if err := keys.noteLine(&walker, object); err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
	}
	if len(keys.names) == 0 {
		return errors.New("no row has a key")
	}
	points := 0
	for _, name := range keys.names {
		points += strings.Count(name, ".")
	}
	if points > maxPoints {
		return fmt.Errorf("the %d different keys nest %d levels deep in all, and the limit is %d", len(keys.names), points, maxPoints)
	}
	layout.Columns, layout.Types = keys.columns(expected)
	if len(layout.Columns)*len(objects) > maxCells {
		return fmt.Errorf("%d rows of %d keys have more cells than the limit of %d", len(objects), len(layout.Columns), maxCells)
	}
	rows := newJSONRows(layout)
	var r Record
	for i, object := range objects {
		r.reset()
		if err := rows.decode(&r, object); err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
		visit(layout, &r)
	}
	return nil
}
