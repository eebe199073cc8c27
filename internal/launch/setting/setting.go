// Package setting checks what users configure, and words the error alike wherever a key is wrong.
package setting

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

// Invalid returns an error that ends a job with the reason bad_config and the exit code 2.
func Invalid(format string, args ...any) error {
	return fault.Because(fault.BadConfig, codes.InvalidArgument, format, args...)
}

// OneOf refuses a value that is not among the choices.
func OneOf[T ~string](key string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return Invalid("%s: must be one of %s, not %q", key, strings.Join(names, ", "), value)
}

// Within refuses a value outside a range, and NaN.
func Within[T ~int | ~int64 | ~float64](key string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return Invalid("%s: must be from %v to %v, not %v", key, least, most, value)
}
