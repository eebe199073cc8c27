package dashboard

import (
	"math"
	"time"
)

// Sample is a reading of the job. Applied counts examples, and Usage.Spent the seconds since this generation began.
type Sample struct {
	Applied int64
	Usage   Usage
}

// gauge turns the totals of samples into rates.
type gauge struct {
	at   time.Time
	last Sample
	// counting is false until a resumed job's count first rises, because that rise is the restored total and not new work.
	counting, begun bool
	// examples and seconds are those of the interval before.
	examples, seconds float64
}

// Sample takes a reading, which should be about a second after the one before.
func (r *Recorder) Sample(s Sample) {
	now := time.Now()
	r.change(func() { r.gauge.read(&r.history, s, now, r.elapsed(now)) })
}

func (g *gauge) read(h *History, s Sample, now time.Time, elapsed float64) {
	seconds, examples := now.Sub(g.at).Seconds(), float64(s.Applied-g.last.Applied)
	usage := s.Usage
	usage.Spent = usage.Spent.plus(g.last.Usage.Spent, -1)
	if usage.Spent.total() > 0 {
		h.Spent = h.Spent.plus(usage.Spent, 1)
		h.Recent.blend(usage, seconds)
	}
	counted := g.counting
	g.counting = g.counting || g.begun && examples > 0
	g.at, g.last, g.begun = now, s, true
	if !counted || seconds <= 0 {
		return
	}
	// The rate covers two intervals. A program reports at its own pace, so the rate of one interval would oscillate.
	examples = max(examples, 0)
	rate := math.Round(100*(examples+g.examples)/(seconds+g.seconds)) / 100
	g.examples, g.seconds = examples, seconds
	if s.Applied > 0 {
		h.Throughput.add(int64(1000*elapsed), rate, curvePoints)
	}
}
