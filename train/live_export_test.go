package train

import (
	"time"

	"github.com/muster/muster/train/internal/source"
)

// The tests of this package need not wait seconds for each survey.
func init() {
	diskPace.survey, s3Pace.survey = 100*time.Millisecond, 400*time.Millisecond
}

// FromJSON marks a column of text as one that was read from JSON objects.
func FromJSON(c Column, null bool) Column {
	c.typed = &source.Type{Kind: source.String}
	if null {
		c.typed.Kind = source.Null
	}
	return c
}

// HoldVersion acts as a request that takes long. It returns the request's model, whether that has been freed, and the request's end.
func HoldVersion(l *Live) (p *Predictor, freed func() bool, release func()) {
	v, _ := l.acquire()
	return v.predictor, func() bool { return v.model.users.count.Load() == 0 }, v.release
}
