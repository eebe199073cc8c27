package coord

import (
	"testing"
	"time"
)

func TestACoordinatorOutwaitsTheNodesBackOff(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	usual := Config{LostAfter: 5 * s, JoinTimeout: time.Minute}
	hasty := Config{LostAfter: 5 * s, JoinTimeout: s}
	supervised := Config{LostAfter: 5 * s, JoinTimeout: s, Supervised: true}
	tolerant := Config{LostAfter: 200 * s, JoinTimeout: time.Minute}
	for name, c := range map[string]struct{ got, want time.Duration }{
		"the usual join timeout":                 {usual.joinPatience(true), time.Minute},
		"a join timeout shorter than a pause":    {hasty.joinPatience(false), 4 * s},
		"the same under a supervisor":            {supervised.joinPatience(true), s},
		"a new job with a long lost_after":       {tolerant.joinPatience(false), time.Minute},
		"a resumed job with a long lost_after":   {tolerant.joinPatience(true), 450 * s},
		"old servers after a prompt restart":     {usual.returnPatience(300 * ms), 500 * ms},
		"old servers after a long absence":       {usual.returnPatience(time.Minute), 3250 * ms},
		"old servers after an unknown absence":   {usual.returnPatience(0), 3250 * ms},
		"old servers at a supervisor's own port": {supervised.returnPatience(time.Minute), 500 * ms},
	} {
		if c.got != c.want {
			t.Errorf("%s: it waits %v, want %v", name, c.got, c.want)
		}
	}
}
