// Package race tells whether the race detector is on, which slows work tenfold and makes pools forget.
package race

import (
	"runtime/debug"
	"slices"
	"sync"
)

// Enabled reports whether this binary was built with -race.
func Enabled() bool { return enabled() }

var enabled = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
})
