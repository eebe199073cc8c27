// Package wait lets time pass, for as long as a context lasts.
package wait

import (
	"context"
	"time"
)

// For waits for a duration or for the end of ctx, and returns that context's error.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
