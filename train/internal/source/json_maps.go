package source

import "strings"

// The keys of the objects in an array that stands for a map.
const pairKey, pairValue = "key", "value"

// jsonMap is the type of a column that is an object of numbers, or an array of keys with numbers.
var jsonMap = Type{Kind: String, Map: true}

// findMaps returns the objects that are one column each. An array of keys with numbers always is one, as it is in Parquet.
// An object of numbers may as well be a struct, so it is one only if it is expected as a whole.
func (k *jsonKeys) findMaps(expected map[string]bool) map[string]bool {
	members, isExpected := map[string][]int{}, make([]bool, len(k.names))
	for i, name := range k.names {
		isExpected[i] = strings.Contains(name, ".") && expected[FoldName(name)]
		for at := range name {
			if name[at] == '.' {
				members[name[:at]] = append(members[name[:at]], i)
			}
		}
	}
	found := map[string]bool{}
	for object, keys := range members {
		partExpected, onlyNumbers := false, true
		for _, i := range keys {
			partExpected = partExpected || isExpected[i]
			onlyNumbers = onlyNumbers && k.seen[i]&^seenNumber == 0
		}
		if partExpected || k.seenOf(object)&^seenList != 0 {
			continue
		}
		values := k.seenOf(object + "." + pairValue)
		pairs := len(keys) == 2 && k.seenOf(object+"."+pairKey)&seenList != 0 && values&^seenNumber == seenList && values != seenList
		if pairs || onlyNumbers && expected[FoldName(object)] {
			found[object] = true
		}
	}
	return found
}

// mapAround returns the outermost of some maps that a key lies within.
func mapAround(maps map[string]bool, name string) (outer string, found bool) {
	for at := range name {
		if name[at] == '.' && maps[name[:at]] {
			return name[:at], true
		}
	}
	return "", false
}

// addToMap takes a value whose key is no column, if it lies within a map.
func (j *jsonRows) addToMap(v jsonValue) {
	outer, found := mapAround(j.maps, string(v.column))
	if !found || v.kind == '[' {
		return
	}
	cell, key := j.targets[outer].cell, strings.TrimPrefix(string(v.column), outer+".")
	text := j.textOf(v)
	switch {
	case v.item && key == pairKey:
		j.keys[cell] = appendItem(j.keys[cell], text)
	case v.item:
		j.lists[cell] = appendItem(j.lists[cell], text)
	case key != "":
		j.keys[cell], j.lists[cell] = appendItem(j.keys[cell], []byte(key)), appendItem(j.lists[cell], text)
	}
}
