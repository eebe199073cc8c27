//go:build !race

package sim

// thinning divides the number of schedules.
const thinning = 1
