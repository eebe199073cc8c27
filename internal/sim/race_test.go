//go:build race

package sim

// The race detector makes a schedule ten times slower, and only one coroutine runs at a time anyway.
const thinning = 20
