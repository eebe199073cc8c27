package compute

import (
	"runtime"
	"time"
)

// Yield lets requests run during the given turn, from 0, of some long work in the background. Only a sleep has the scheduler look for
// new ones. It may last a millisecond, so only the first turns take one.
func Yield(turn int) {
	const mostSleeps = 128
	if turn < mostSleeps {
		time.Sleep(200 * time.Microsecond)
		return
	}
	runtime.Gosched()
}
