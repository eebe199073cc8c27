package feature

import (
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// MatchClasses returns the number that another head of the same task has for each of h's classes, and whether the two have the same
// classes. Binary heads must agree on the positive one.
func (h Head) MatchClasses(other Head) (numbers []int, same bool) {
	for class, name := range h.Classes {
		number := slices.IndexFunc(other.Classes, func(otherName string) bool { return sameClass(h.Task, name, otherName) })
		if h.Task == Binary && class == 0 && (h.Rest || other.Rest) {
			number = 0
		}
		if number < 0 || h.Task == Binary && number != class {
			return nil, false
		}
		numbers = append(numbers, number)
	}
	return numbers, len(h.Classes) == len(other.Classes)
}

// sameClass reports whether two names are one class. In a binary task, yes, true and 1 are.
func sameClass(task Task, a, b string) bool {
	keyA, keyB := labelKey([]byte(a), source.Point), labelKey([]byte(b), source.Point)
	yesA, knownA := truth(keyA)
	yesB, knownB := truth(keyB)
	return keyA == keyB || task == Binary && knownA && knownB && yesA == yesB
}
