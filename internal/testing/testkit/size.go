package testkit

import (
	"flag"
	"strconv"

	"github.com/muster/muster/internal/compute"
)

// Size chooses an amount of work. The race detector makes work ten times as slow, and needs each path, not the volume.
func Size[T any](usual, raced T) T {
	if compute.RaceEnabled() {
		return raced
	}
	return usual
}

// SeedProperties makes a package's property tests repeat themselves, with so many cases each. The command line overrules it.
func SeedProperties(checks int) {
	defaults := map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "rapid.checks": strconv.Itoa(checks)}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
