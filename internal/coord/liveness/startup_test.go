package liveness

import (
	"testing"
	"time"
)

func TestACoordinatorOutwaitsTheNodesBackOff(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	usual := Startup{LostAfter: 5 * s, JoinTimeout: time.Minute}
	hasty := Startup{LostAfter: 5 * s, JoinTimeout: s}
	supervised := Startup{LostAfter: 5 * s, JoinTimeout: s, Supervised: true}
	tolerant := Startup{LostAfter: 200 * s, JoinTimeout: time.Minute}
	for name, c := range map[string]struct{ got, want time.Duration }{
		"the usual join timeout":                 {usual.JoinWait(true), time.Minute},
		"a join timeout shorter than a pause":    {hasty.JoinWait(false), 4 * s},
		"the same under a supervisor":            {supervised.JoinWait(true), s},
		"a new job with a long lost_after":       {tolerant.JoinWait(false), time.Minute},
		"a resumed job with a long lost_after":   {tolerant.JoinWait(true), 450 * s},
		"old servers after a prompt restart":     {usual.ReturnWait(300 * ms), 500 * ms},
		"old servers after a long absence":       {usual.ReturnWait(time.Minute), 3250 * ms},
		"old servers after an unknown absence":   {usual.ReturnWait(0), 3250 * ms},
		"old servers at a supervisor's own port": {supervised.ReturnWait(time.Minute), 500 * ms},
	} {
		if c.got != c.want {
			t.Errorf("%s: it waits %v, want %v", name, c.got, c.want)
		}
	}
}
