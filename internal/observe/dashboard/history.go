package dashboard

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// The curves share allPoints, and one has at most curvePoints.
	maxSeries, allPoints, curvePoints = 2000, 32000, 400
	maxEvents                         = 400
	maxNameBytes, maxMessageBytes     = 200, 400
)

// History is all that is kept of a job's past. Its size is bounded.
type History struct {
	Version int `json:"version"`
	// Elapsed is how many seconds the job had run at the time Updated, without the time for which it was stopped.
	Elapsed float64   `json:"elapsed_s"`
	Updated time.Time `json:"updated"`
	// Throughput is examples a second, by elapsed milliseconds.
	Throughput Curve `json:"throughput"`
	// Spent covers the whole job, and Recent about the last half minute of work.
	Spent  Spent    `json:"spent"`
	Recent Usage    `json:"recent"`
	Series []Series `json:"series"`
	Events []Event  `json:"events"`
	// Counts holds how many events of each kind there have been, with those that were dropped.
	Counts map[string]int `json:"counts"`
}

// Series is the curve of a scalar, whose name is Run/Tag.
type Series struct {
	Run string `json:"run"`
	Tag string `json:"tag"`
	Curve
}

// Event is an entry of the timeline.
type Event struct {
	Time    time.Time `json:"time"`
	Elapsed float64   `json:"elapsed_s"`
	Kind    string    `json:"kind"`
	Message string    `json:"message"`
}

func (h *History) room() int { return min(curvePoints, allPoints/max(len(h.Series), 1)) }

// addSeries returns the place of a new series, or false if there are too many.
func (h *History) addSeries(run, tag string) (int, bool) {
	if len(h.Series) >= maxSeries {
		return 0, false
	}
	h.Series = append(h.Series, Series{Run: run, Tag: tag})
	for i := range h.Series {
		h.Series[i].fit(h.room())
	}
	return len(h.Series) - 1, true
}

// rollBack cuts all of a run's curves at a step, if that step is before the end of s, and reports whether it did. It
// ignores a curve with far fewer steps than another of the run, since that one may count epochs and not batches.
func (h *History) rollBack(s *Series, step int64) bool {
	end, ok := s.end()
	if !ok || step >= end || slices.ContainsFunc(h.Series, func(other Series) bool {
		further, _ := other.end()
		return other.Run == s.Run && further/2 > end
	}) {
		return false
	}
	for i := range h.Series {
		if h.Series[i].Run == s.Run {
			h.Series[i].cut(step)
		}
	}
	return true
}

// rollBackScores cuts the runs "validation" and "test" when the run "train" beside them has gone back from one step to
// another, because their later points scored weights that no longer exist. It returns the runs that it has cut.
func (h *History) rollBackScores(run string, from, to int64) (cut []string) {
	parent, name := path.Split(run)
	if name != "train" {
		return nil
	}
	for i := range h.Series {
		s := &h.Series[i]
		end, ok := s.end()
		// A curve that has come over twice as far counts its steps in another unit.
		if !ok || end <= to || end/2 > from || s.Run != parent+"validation" && s.Run != parent+"test" {
			continue
		}
		s.cut(to + 1)
		if !slices.Contains(cut, s.Run) {
			cut = append(cut, s.Run)
		}
	}
	return cut
}

// addEvent appends an event. A full timeline drops the oldest event of the commonest kind, so that a flood of
// checkpoints or joins cannot hide a fault.
func (h *History) addEvent(e Event) {
	if h.Counts == nil {
		h.Counts = map[string]int{}
	}
	h.Counts[e.Kind]++
	h.Events = append(h.Events, e)
	if len(h.Events) <= maxEvents {
		return
	}
	held, commonest := map[string]int{}, ""
	for _, e := range h.Events {
		held[e.Kind]++
		if held[e.Kind] > held[commonest] {
			commonest = e.Kind
		}
	}
	oldest := slices.IndexFunc(h.Events, func(e Event) bool { return e.Kind == commonest })
	h.Events = slices.Delete(h.Events, oldest, oldest+1)
}

// clone returns a copy that shares nothing, and has no nulls in JSON.
func (h History) clone() History {
	counts := map[string]int{}
	maps.Copy(counts, h.Counts)
	h.Counts = counts
	h.Throughput = h.Throughput.clone()
	h.Series = append([]Series{}, h.Series...)
	h.Events = append([]Event{}, h.Events...)
	for i := range h.Series {
		h.Series[i].Curve = h.Series[i].clone()
	}
	return h
}

// clip returns valid UTF-8 of at most that many bytes.
func clip(text string, limit int) string {
	text = strings.ToValidUTF8(text, "?")
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), limit)], ""))
}
