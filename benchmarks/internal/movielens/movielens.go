// Package movielens reads the ratings of MovieLens as a log of events.
package movielens

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Header is the first line of a file of the lines of [Liked].
const Header = "label,user_id,item_id,time\n"

// row is a line of a file.
type row struct {
	text string
	time int
}

// Liked returns a line for each rating in a folder of data sets, oldest first. A rating of 4 or more is the label 1.
func Liked(data string) (lines []string, err error) {
	var rows []row
	for _, name := range []string{"train.csv", "test.csv"} {
		text, err := os.ReadFile(filepath.Join(data, "movielens", name))
		if err != nil {
			return nil, err
		}
		records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		if err != nil || len(records) == 0 || len(records[0]) != 4 {
			return nil, errors.Join(fmt.Errorf("%s is not a table of ratings", name), err)
		}
		for _, record := range records[1:] {
			rating, badRating := strconv.ParseFloat(record[2], 64)
			seconds, badTime := strconv.Atoi(record[3])
			if err := cmp.Or(badRating, badTime); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			label := 0
			if rating >= 4 {
				label = 1
			}
			rows = append(rows, row{fmt.Sprintf("%d,%s,%s,%d\n", label, record[0], record[1], seconds), seconds})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.time, b.time) })
	for _, r := range rows {
		lines = append(lines, r.text)
	}
	return lines, nil
}
