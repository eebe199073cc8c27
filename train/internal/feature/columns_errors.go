package feature

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// keyAdvice matches the end of a cause that points to a job's keys, which whoever sends a request cannot set.
var keyAdvice = regexp.MustCompile(`( \(see data\.[^"]*\)|[;,] (or )?set data\.[^"]*)$`)

func badCell(row int, cause string) error {
	return fmt.Errorf("row %d: %s", row+1, keyAdvice.ReplaceAllString(cause, ""))
}

// badSingle is badCell for a column that takes one value. A list there is most likely meant as several rows.
func badSingle(row int, column string, cell []byte, cause string) error {
	if bytes.IndexByte(cell, source.ItemSeparator) < 0 {
		return badCell(row, cause)
	}
	items := bytes.TrimSuffix(cell, []byte{source.ItemSeparator})
	list := "[" + strings.ReplaceAll(string(items), itemSeparator, ",") + "]"
	return fmt.Errorf(`row %d: column %s takes one value, and holds the list %s. Give each value a row of its own: `+
		`in JSON an object under "rows", and in a tensor the shape [n]`, row+1, source.Show(column), source.Quote(list))
}
