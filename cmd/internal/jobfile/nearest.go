package jobfile

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// unknownKey names the known key that is nearest: a sibling in the struct t, or a key of any section.
func unknownKey(t reflect.Type, section, name string) error {
	var known []string
	for _, sibling := range fieldsOf(t) {
		known = append(known, join(section, sibling.name))
	}
	for _, k := range allKeys() {
		known = append(known, k.name)
	}
	typed := strings.ToLower(name[strings.LastIndex(name, ".")+1:])
	cost := func(candidate string) int {
		last := candidate[strings.LastIndex(candidate, ".")+1:]
		edits := 2 * distance(typed, last)
		if abbreviates(typed, last) {
			edits = min(edits, 1)
		}
		if candidate != join(section, last) {
			edits += 2
		}
		return edits
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(cost(a), cost(b)) })
	return fmt.Errorf("unknown key %.80q: the nearest known key is %s", join(section, name), nearest)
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
