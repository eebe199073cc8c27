package jobfile

import (
	"testing"
	"time"
)

func TestATimeMayBeGivenInDays(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"30d": 720 * time.Hour, "1d 12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "90m": 90 * time.Minute,
		"d": refused, "3days": refused, "999999d": refused,
	} {
		var got time.Duration
		if err := decodeScalar(scalar(text), &got); err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q is read as %v, want %v", text, got, want)
		}
	}
}
