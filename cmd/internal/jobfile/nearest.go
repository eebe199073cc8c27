package jobfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
)

const unknownKeyText = "unknown key %.80q: the nearest known key is %s"

// unknownKey names the known key that is nearest: one of the table, one of any section, or a section.
func unknownKey(table setting.Table, key string) error {
	var known []string
	for _, k := range slices.Concat(table, new(Settings).Table()) {
		section, _, _ := strings.Cut(k.Key, ".")
		known = append(known, section, k.Key)
	}
	lastPart := strings.LastIndex(key, ".") + 1
	prefix, typed := key[:lastPart], strings.ToLower(key[lastPart:])
	cost := func(candidate string) int {
		last := candidate[strings.LastIndex(candidate, ".")+1:]
		edits := 2 * distance(typed, last)
		if abbreviates(typed, last) {
			edits = min(edits, 1)
		}
		if candidate != prefix+last {
			edits += 2
		}
		return edits
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(cost(a), cost(b)) })
	return fmt.Errorf(unknownKeyText, key, nearest)
}

// abbreviates reports whether short is a part of a name, or its initials, as lr is of learning_rate.
func abbreviates(short, name string) bool {
	var initials string
	for word := range strings.SplitSeq(name, "_") {
		initials += word[:1]
	}
	return len(short) > 3 && strings.Contains(name, short) || len(short) > 1 && short == initials
}

// distance counts the bytes to insert, delete or replace.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
