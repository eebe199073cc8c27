package words

import (
	"fmt"
	"slices"
	"strings"
)

// OneOf returns nil if a setting's value is among the choices, and otherwise the error that bad makes.
func OneOf[T ~string](bad func(key, problem string) error, key string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return bad(key, fmt.Sprintf("must be one of %s, not %q", strings.Join(names, ", "), value))
}
