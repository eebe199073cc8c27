package node

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
	"google.golang.org/grpc/metadata"
)

const (
	// LongestPause is the most time between two of a node's calls to a coordinator that is away.
	LongestPause = 3 * time.Second

	// With a growth this slow, each pause is about a quarter of the absence so far, so a prompt restart is found promptly.
	firstPause  = 20 * time.Millisecond
	pauseGrowth = 1.25
	pauseJitter = 0.25

	// absenceKey names the header in which a node says how long ago its last session ended.
	absenceKey = "muster-absence"
)

func newRedialPace() *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(firstPause),
		backoff.WithMultiplier(pauseGrowth),
		backoff.WithRandomizationFactor(pauseJitter),
		backoff.WithMaxInterval(time.Duration(float64(LongestPause)/(1+pauseJitter))),
		backoff.WithMaxElapsedTime(0),
	)
}

// nextPause shortens the pace's pause by the time that the last call took, so a node whose calls wait at an open port,
// such as the one that a supervisor holds, is always there. It also fits more calls into what is left of the join timeout.
func nextPause(paced, took, left time.Duration) time.Duration {
	return max(min(paced-took, left/2), firstPause/2)
}

// PauseAfter returns the longest pause that a node can be in when its coordinator has been away for that long.
func PauseAfter(absence time.Duration) time.Duration {
	// The intervals so far add up to (interval - firstPause) / (pauseGrowth - 1), and jitter may have shortened each.
	interval := float64(firstPause) + float64(absence)*(pauseGrowth-1)/(1-pauseJitter)
	return time.Duration(min(interval*(1+pauseJitter), float64(LongestPause)))
}

func withAbsence(ctx context.Context, absence time.Duration) context.Context {
	return metadata.AppendToOutgoingContext(ctx, absenceKey, absence.String())
}

// Absence returns how long the node behind a call has been without a coordinator, or 0 if it never had one.
func Absence(ctx context.Context) time.Duration {
	for _, text := range metadata.ValueFromIncomingContext(ctx, absenceKey) {
		if absence, err := time.ParseDuration(text); err == nil {
			return max(absence, 0)
		}
	}
	return 0
}
